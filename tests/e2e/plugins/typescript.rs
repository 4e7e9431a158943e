//! The TypeScript runtime: the language, its imports, the web APIs, and where errors point.

use serde_json::{Value, json};

use crate::support::{Home, Text};

/// What `expression` gives, in a plugin that starts with `before` and has these other files.
#[track_caller]
fn value_of(before: &str, expression: &str, others: &[(&str, &str)]) -> Value {
    let source = format!(
        "{before}
         export async function execute(sdk: any) {{
           sdk.emitData({{ classification: 'PUBLIC', payload: {expression}, source: 'test' }});
           return {{ success: true }};
         }}"
    );
    Home::with("").run_script(&[&[("plugin.ts", source.as_str())], others].concat()).payload()
}

#[test]
fn types_are_stripped_by_a_real_parser() {
    let source = r#"
        import { PluginSdk, type PluginResult } from "triggerfish/plugin";
        enum Colour { Red = 1, Green }
        namespace Shapes { export const sides: number = 3; }
        abstract class Base<T> { constructor(protected readonly held: T) {} abstract get(): T }
        class Box extends Base<Array<Map<string, number>>> { get() { return this.held } #mine?: PluginSdk }
        function pick(value: string): string;
        function pick<const T,>(value: T): T { return value }
        const text = `a: string ${<number>1 as number}` satisfies string, later = await Promise.resolve(7);"#;
    assert_eq!(
        value_of(
            source,
            "[Colour.Green, Colour[1], Shapes.sides, new Box([]).get(), pick(text)!, later, 1 < 2]",
            &[]
        ),
        json!([2, "Red", 3, [], "a: string 1", 7, true])
    );
}

#[test]
fn relative_imports_resolve_as_typescript_s_do() {
    let source = "\u{feff}import a from './a';\r\nimport { b } from './lib/b.js';\r\nimport * as lib from './lib';\r\n\
                  import data from './data.json' with { type: 'json' };\r\nimport type { T } from 'not-installed';";
    let others = [
        ("a.js", "import { b } from './lib/b.ts'; export default () => 'a' + b();"),
        ("lib/b.ts", "import a from '../a.js'; export const b = (): string => typeof a;"),
        ("lib/index.ts", "export * from './b'; export const c = 3;"),
        ("data.json", "{ \"n\": 4 }"),
        ("late.ts", "export const e: number = 5;"),
        ("plugin.test.ts", "import { test } from 'vitest'; this is never compiled"),
    ];
    assert_eq!(
        value_of(source, "[a(), b(), lib.c, data.n, (await import('./late')).e]", &others),
        json!(["afunction", "function", 3, 4, 5])
    );
}

#[test]
fn a_commonjs_library_deep_recursion_a_handled_rejection_and_half_an_emoji_all_work() {
    let source = "import double from './double.js';
        const depth = (n: number): number => n && 1 + depth(n - 1), later = Promise.reject(1);
        await null;";
    let expression = "[double(2), depth(1000), await later.catch(String), 'a😀'.slice(0, 2)]";
    assert_eq!(
        value_of(
            source,
            expression,
            &[("double.js", "module.exports = (n) => n * 2; // No newline.")]
        ),
        json!([4, 1000, "1", "a\u{fffd}"])
    );
}

#[test]
fn json_keeps_its_order_and_its_values_are_limited() {
    assert_eq!(
        value_of("", "{ z: 1, a: 0.1 + 0.2 }", &[]).to_string(),
        r#"{"z":1,"a":0.30000000000000004}"#
    );
    let source = "export function execute(sdk) { sdk.emitData({ classification: 'PUBLIC', payload: Array(99999).fill([[0]]) }) }";
    Home::with("")
        .run_script(&[("plugin.ts", source)])
        .failed()
        .has("more than 250000 JSON values");
}

#[test]
fn the_web_apis_work() {
    let source = "
        const url = new URL('../c d?x=1&x=2#top', 'https://Bücher.example:443/a/b/');
        url.searchParams.set('x', 'a&b é'); url.searchParams.append('n', 5 as any); url.port = '8080';
        const other = new URL('http://h/?a=1'); other.search = 'b=2';
        const order: number[] = [], wait = (ms: number) => new Promise((done) => setTimeout(() => done(order.push(ms)), ms));
        clearTimeout(setTimeout(() => order.push(0)));
        await Promise.all([wait(400), wait(1)]);
        const aborted = new AbortController(); aborted.abort();";
    let expression = "[
        url.href, url.origin, [...other.searchParams], URL.canParse('nonsense'), String(new URLSearchParams({ q: 'a b' })),
        [...new TextEncoder().encode('é🐟')], new TextDecoder().decode(new Uint8Array([0, 195, 169]).subarray(1)),
        btoa('hi'), atob('aGk='), order, new Headers([['A', '1'], ['a', '2']]).get('a'), await new Response('[1]').json(),
        await fetch('http://127.0.0.1', { signal: aborted.signal }).catch((error) => error.name),
        /^[\\da-f]{8}-[\\da-f]{4}-4[\\da-f]{3}-[89ab][\\da-f]{3}-[\\da-f]{12}$/.test(crypto.randomUUID()), Date.now() > 1.7e12, new Date(0), 2n ** 64n]";
    assert_eq!(
        value_of(source, expression, &[]),
        json!([
            "https://xn--bcher-kva.example:8080/a/c%20d?x=a%26b+%C3%A9&n=5#top",
            "https://xn--bcher-kva.example:8080",
            [["b", "2"]],
            false,
            "q=a+b",
            [195, 169, 240, 159, 144, 159],
            "é",
            "aGk=",
            "hi",
            [1, 400],
            "1, 2",
            [1],
            "AbortError",
            true,
            true,
            "1970-01-01T00:00:00.000Z",
            "18446744073709551616",
        ])
    );
}

#[test]
fn the_console_shows_values_as_they_would_be_written() {
    let source = "export async function execute() {
        const cycle: any = { list: [1, 'two'], map: new Map([[1, 2]]) }; cycle.self = cycle;
        console.log('%s items:', 2, cycle, undefined); console.error(new RangeError('far'));
    }";
    let run = Home::with("").run_script(&[("plugin.ts", source)]);
    run.stderr
        .has(r#"2 items: { list: [1, "two"], map: Map [[1, 2]], self: [Circular] } undefined"#);
    run.stderr.has("RangeError: far").has("(plugin.ts:3)");
    run.ok();
}

#[test]
fn an_error_shows_the_author_s_files_and_lines() {
    let plugin = "import { explode } from './lib/deep';\n\ninterface Gone {\n  by: 'now';\n}\n\n\
                  export async function execute() {\n  await null;\n  return [1]\n    .map(String)\n    .map(explode);\n}";
    let deep = "type A =\n  | 1\n  | 2;\n// A comment.\nexport function explode(value: any): A {\n\n  return value.missing.field;\n}";
    let error = Home::with("").run_script(&[("plugin.ts", plugin), ("lib/deep.ts", deep)]).failed();
    error
        .has("TypeError")
        .has("at explode (lib/deep.ts:7)")
        .has("at execute (plugin.ts:11)")
        .lacks(".runtime");
}

#[test]
fn a_call_that_cannot_end_well_says_why() {
    let home = Home::with("");
    for (body, error) in [
        ("await new Promise(() => {})", "waiting on a promise that nothing will settle"),
        ("await new Promise(() => setTimeout(() => { throw new Error('late') }))", "Error: late"),
        ("return [1]", "must return { success"),
        ("throw 'words'", "`script` failed: words"),
        ("await sdk.query_as_user('a', {})", "at execute (plugin.ts:1)"),
        (
            "const again = (): number => again() + 1; again()",
            "RangeError: Maximum call stack size exceeded",
        ),
        ("[1].forEach(async () => { await null; throw new Error('lost') })", "Error: lost"),
        ("sdk.emitData({ classification: 'PUBLIC', payload: sdk.get_state('a') })", "await it"),
    ] {
        home.run_script(&[(
            "plugin.ts",
            &format!("export async function execute(sdk) {{ {body} }}"),
        )])
        .failed()
        .has(error);
    }
}

#[test]
fn a_mistake_is_found_when_it_is_added_and_none_of_the_code_runs() {
    let home = Home::with("");
    for (source, error) in [
        ("export function execute() {\n\n  const x: = 1;\n}", "plugin.ts:3: "),
        (
            "let a;\nlet a;\nexport function execute() {}",
            "plugin.ts:2: Identifier `a` has already been declared",
        ),
        (
            "\nimport fs from 'node:fs';\nexport const execute = () => fs",
            "plugin.ts:2: cannot import `node:fs`",
        ),
        (
            "import { a } from '../outside';\nexport const execute = a",
            "plugin.ts:1: cannot import `../outside`",
        ),
        ("async function execute() {}", "must have `export async function execute(sdk)`"),
    ] {
        home.add_script(&[("plugin.ts", source)]).failed().has(error);
    }
    home.run(&["component", "list"]).ok().lacks("script ");
    let added = home.add_script(&[("plugin.ts", "for (;;) {}\nexport function execute() {}")]);
    added.stderr.has("Loading the typescript runtime").has("Compiling plugin.ts");
    added.ok().has("UNTRUSTED");
}
