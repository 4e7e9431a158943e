//! From one source file to plain JavaScript.

use std::path::Path;

use oxc::allocator::Allocator;
use oxc::ast::ast::{Expression, ImportExpression, ModuleDeclaration, Program, Statement};
use oxc::ast_visit::{Visit, walk};
use oxc::codegen::{Codegen, CodegenOptions};
use oxc::diagnostics::OxcDiagnostic;
use oxc::parser::Parser;
use oxc::semantic::SemanticBuilder;
use oxc::span::SourceType;
use oxc::transformer::{TransformOptions, Transformer};

use crate::program::Lines;

#[derive(Default)]
pub struct Stripped {
    pub code: String,
    pub lines: Lines,
    pub imports: Vec<Import>,
    /// The specifiers of all its imports, including type imports.
    pub specifiers: Vec<String>,
    pub may_export_execute: bool,
}

pub struct Import {
    pub specifier: String,
    /// Where it is in the source, in bytes.
    pub offset: u32,
    /// An `import()` may be a guarded try, so it need not resolve.
    pub is_dynamic: bool,
}

pub fn strip(path: &str, source: &str) -> Result<Stripped, String> {
    if path.ends_with(".json") {
        serde_json::from_str::<serde::de::IgnoredAny>(source)
            .map_err(|error| format!("{path}:{}: {error}", error.line()))?;
        let code = format!("export default native.parseJson({});", serde_json::Value::from(source));
        return Ok(Stripped { code, ..Stripped::default() });
    }
    let kind = SourceType::from_path(path)
        .map_err(|_| format!("{path} is not TypeScript, JavaScript or JSON"))?;
    let check = |problems: &[OxcDiagnostic]| {
        problems.first().map_or(Ok(()), |first| Err(describe(path, source, first)))
    };

    let allocator = Allocator::default();
    let parsed = Parser::new(&allocator, source, kind.with_module(true)).parse();
    check(&parsed.diagnostics)?;
    let exports = &parsed.module_record;
    if !exports.has_module_syntax && path.ends_with("js") {
        // CommonJS or UMD. The wrapper has no line break before the code, so lines stay put.
        let start = "const module = { exports: {} }; (function (exports) {";
        return strip(
            path,
            &format!(
                "{start}{source}\n}}).call(module.exports, module.exports); export default module.exports;"
            ),
        );
    }
    let may_export_execute = exports.exported_bindings.contains_key("execute")
        || !exports.star_export_entries.is_empty();

    let mut program = parsed.program;
    let specifiers = imports_of(&program).into_iter().map(|import| import.specifier).collect();
    let analysis =
        SemanticBuilder::new().with_check_syntax_error(true).with_enum_eval(true).build(&program);
    check(&analysis.diagnostics)?;
    let scoping = analysis.semantic.into_scoping();
    let options = TransformOptions::default();
    check(
        &Transformer::new(&allocator, Path::new(path), &options)
            .build_with_scoping(scoping, &mut program)
            .diagnostics,
    )?;

    // Looked for only now, since imports of types are gone.
    let imports = imports_of(&program);
    let options =
        CodegenOptions { source_map_path: Some(path.into()), ..CodegenOptions::default() };
    let generated = Codegen::new().with_options(options).build(&program);
    let tokens = generated.map.iter().flat_map(|map| map.get_tokens());
    let mut lines: Lines = tokens
        .map(|token| ((token.get_dst_line(), token.get_dst_col()), token.get_src_line()))
        .collect();
    lines.dedup_by_key(|((line, _), source_line)| (*line, *source_line));
    Ok(Stripped { code: generated.code, lines, imports, specifiers, may_export_execute })
}

fn describe(path: &str, source: &str, problem: &OxcDiagnostic) -> String {
    let labels = problem.labels.iter();
    let offset = labels
        .clone()
        .find(|label| label.primary())
        .or(labels.last())
        .map_or(0, |label| label.offset());
    format!("{}: {}", place(path, source, offset as usize), problem.message)
}

/// `path:line`, for a byte of `source`.
pub fn place(path: &str, source: &str, offset: usize) -> String {
    format!("{path}:{}", 1 + source.bytes().take(offset).filter(|byte| *byte == b'\n').count())
}

fn imports_of(program: &Program<'_>) -> Vec<Import> {
    let mut imports = Imports::default();
    imports.visit_program(program);
    imports.0
}

#[derive(Default)]
struct Imports(Vec<Import>);

impl<'a> Visit<'a> for Imports {
    fn visit_statement(&mut self, statement: &Statement<'a>) {
        if let Some(source) = statement.as_module_declaration().and_then(ModuleDeclaration::source)
        {
            self.0.push(Import {
                specifier: source.value.to_string(),
                offset: source.span.start,
                is_dynamic: false,
            });
        }
        walk::walk_statement(self, statement);
    }

    fn visit_import_expression(&mut self, import: &ImportExpression<'a>) {
        if let Expression::StringLiteral(source) = &import.source {
            self.0.push(Import {
                specifier: source.value.to_string(),
                offset: source.span.start,
                is_dynamic: true,
            });
        }
    }
}
