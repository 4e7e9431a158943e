//! A tool's entry in a manifest, and the check of a call's arguments against it.

use std::fmt;
use std::sync::OnceLock;

use boon::{CompileError, Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{DeclaredService, Manifest, Method, Name, did_you_mean};

/// References that nest can make a check take exponential time, and the host does the check.
const REFERENCES: usize = 24;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub description: String,
    /// A JSON Schema.
    #[serde(default = "any_object")]
    pub parameters: Value,
    /// The services it may call. Unstated, all of them.
    services: Option<Vec<Name>>,
    effect: Option<bool>,
    outside_content: Option<bool>,
    /// Compiled when first needed, so that an unused tool does not slow a start.
    #[serde(skip)]
    schema: OnceLock<Result<Schema, String>>,
}

fn any_object() -> Value {
    json!({ "type": "object", "properties": {} })
}

struct Schema(Schemas, SchemaIndex);

impl fmt::Debug for Schema {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Schema")
    }
}

impl Tool {
    /// The one tool of a plugin that declares none.
    pub(super) fn only(description: &str) -> Tool {
        let (description, schema) = (description.to_owned(), OnceLock::new());
        Tool {
            description,
            parameters: any_object(),
            services: None,
            effect: None,
            outside_content: None,
            schema,
        }
    }

    pub fn uses(&self, service: &Name) -> bool {
        self.services.as_ref().is_none_or(|listed| listed.contains(service))
    }

    /// Unstated, a tool changes something unless all it may do is GET.
    pub fn has_effect(&self, manifest: &Manifest) -> bool {
        let writes = |service: &DeclaredService| service.methods.iter().any(|m| *m != Method::GET);
        self.effect.unwrap_or_else(|| {
            !manifest.grants.is_empty() || self.services_in(manifest).any(writes)
        })
    }

    /// Unstated, whatever comes from a network could have been written by an outsider.
    pub fn returns_outside_content(&self, manifest: &Manifest) -> bool {
        self.outside_content.unwrap_or_else(|| self.services_in(manifest).next().is_some())
    }

    /// Says what is wrong with `arguments`, in words that a model can act on.
    pub fn check_arguments(&self, arguments: &Value) -> Result<(), String> {
        let Schema(schemas, root) = self.schema()?;
        schemas.validate(arguments, *root).map_err(|error| {
            let report = error.to_string();
            let problems: Vec<_> = report
                .lines()
                .skip(1)
                .take(8)
                .map(|line| line.trim_start_matches([' ', '-']))
                .collect();
            format!(
                "the arguments do not fit the tool's parameters: {:.1000}",
                problems.join("; ").replace("at '': ", "")
            )
        })
    }

    pub(crate) fn check_schema(&self) -> Result<(), String> {
        self.schema().map(drop)
    }

    fn schema(&self) -> Result<&Schema, String> {
        let compile = || {
            const LOCATION: &str = "urn:parameters";
            let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
            // The default loader would read any file that a `$ref` names.
            compiler.use_loader(Box::new(SchemeUrlLoader::new()));
            let invalid = |error: CompileError| {
                let why = format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ");
                format!("`parameters` is not a valid JSON Schema: {why:.600}")
            };
            compiler.add_resource(LOCATION, self.parameters.clone()).map_err(invalid)?;
            let root = compiler.compile(LOCATION, &mut schemas).map_err(invalid)?;
            Ok(Schema(schemas, root))
        };
        self.schema.get_or_init(compile).as_ref().map_err(String::clone)
    }

    fn services_in<'a>(
        &'a self,
        manifest: &'a Manifest,
    ) -> impl Iterator<Item = &'a DeclaredService> {
        manifest.services.iter().filter(|(name, _)| self.uses(name)).map(|(_, service)| service)
    }

    pub(super) fn check(&self, manifest: &Manifest) -> Result<(), String> {
        if self.parameters.get("type") != Some(&json!("object")) {
            return Err("`parameters` must be a JSON Schema with type = \"object\"".to_owned());
        }
        let text = self.parameters.to_string();
        if ["$ref", "$dynamicRef", "$recursiveRef"].iter().flat_map(|key| text.matches(key)).count()
            > REFERENCES
        {
            return Err(format!("`parameters` may hold {REFERENCES} references at most"));
        }
        match self.services.iter().flatten().find(|name| !manifest.services.contains_key(*name)) {
            Some(name) => {
                let advice =
                    did_you_mean(name.as_str(), manifest.services.keys().map(Name::as_str));
                Err(format!("there is no service `{name}`; {advice}"))
            }
            None => Ok(()),
        }
    }
}
