//! The Python runtime: the standard library, imports, and where errors point.

use std::process::Command;

use serde_json::{Value, json};
use triggerfish_guest_build::workspace;

use crate::support::{Home, Reply, Running, Server, Text, guests};

fn plugin(before: &str, expression: &str) -> String {
    format!(
        "{before}\nasync def execute(sdk):\n    \
         sdk.emit_data({{'classification': 'PUBLIC', 'payload': {expression}, 'source': 'test'}})\n    \
         return {{'success': True}}\n"
    )
}

#[track_caller]
fn value_of(before: &str, expression: &str, others: &[(&str, &str)]) -> Value {
    Home::with("")
        .run_script(&[&[("plugin.py", plugin(before, expression).as_str())], others].concat())
        .payload()
}

#[test]
fn the_standard_library_is_there() {
    let imports = "import sys, sqlite3, tomllib, difflib, gzip, fractions, ipaddress, secrets, hashlib, email, decimal, datetime
import xml.etree.ElementTree as tree
from html.parser import HTMLParser
from zipfile import ZipFile";
    let expression = r#"[
        sys.implementation.name, sqlite3.connect(":memory:").execute("select 6 * 7").fetchone(), tomllib.loads("a = 1"),
        difflib.get_close_matches("appel", ["apple"]), gzip.decompress(gzip.compress(b"z")).decode(), str(fractions.Fraction(2, 4)),
        ipaddress.ip_address("10.0.0.1").is_private, hashlib.sha256(b"").hexdigest()[:8], tree.fromstring("<a>b</a>").text,
        email.message_from_string("Subject: hi\n\n")["subject"], list("é".encode("cp1252")), decimal.Decimal("0.1") * 3,
        datetime.datetime.strptime("2020-02-29", "%Y-%m-%d").date()]"#;
    assert_eq!(
        value_of(imports, expression, &[]),
        json!(["cpython", [42], { "a": 1 }, ["apple"], "z", "1/2", true, "e3b0c442", "b", "hi", [233], "0.3", "2020-02-29"])
    );
}

#[test]
fn only_modules_that_need_the_operating_system_or_a_c_library_are_missing() {
    let source = "import importlib, sys, datetime, zoneinfo
def is_missing(name):
    try:
        importlib.import_module(name)
    except ImportError:
        return True
names = sorted(name for name in sys.stdlib_module_names - {'antigravity', 'this'} if name[0] != '_')";
    let expression = "[' '.join(filter(is_missing, names)), datetime.datetime(2026, 7, 1, tzinfo=zoneinfo.ZoneInfo('Europe/Lisbon'))]";
    let missing = "bz2 ctypes curses ensurepip fcntl grp idlelib lzma mmap msvcrt nt pty pwd pydoc_data readline \
                   resource ssl syslog termios tkinter tty turtle turtledemo venv winreg winsound";
    assert_eq!(value_of(source, expression, &[]), json!([missing, "2026-07-01T00:00:00+01:00"]));
}

#[test]
fn asyncio_runs_tasks_and_timers() {
    let source = "import asyncio
async def after(seconds, order):
    await asyncio.sleep(seconds)
    order.append(seconds)
async def race():
    order = []
    await asyncio.gather(after(0.4, order), after(0.001, order))
    try:
        await asyncio.wait_for(asyncio.sleep(20), 0.01)
    except TimeoutError:
        return order";
    assert_eq!(value_of(source, "await race()", &[]), json!([0.001, 0.4]));
}

#[test]
fn its_own_and_vendored_modules_import() {
    let source = "\u{feff}import helper\r\nfrom . import sibling\r\nfrom .lib.deep import d\r\nimport library.part\r\n\
                  from triggerfish.plugin import PluginResult, PluginSdk";
    let others = [
        ("helper.py", "h = 1"),
        ("sibling.py", "s = 2"),
        ("lib/deep.py", "from ..sibling import s\nd = s + 1"),
        ("vendor/library/__init__.py", "from .part import p"),
        ("vendor/library/part.py", "p = 4"),
        ("vendor/library/legacy.py", "print 'never imported'"),
    ];
    assert_eq!(
        value_of(source, "[helper.h, sibling.s, d, library.p]", &others),
        json!([1, 2, 3, 4])
    );
}

#[test]
fn its_own_data_files_can_be_read_wherever_its_entry_is() {
    let imports = "import importlib.resources, pkgutil, sibling\nfrom pathlib import Path";
    let expression = "[sibling.s, (Path(__file__).parent / 'a.txt').read_text(), open('src/a.txt').read(),
        pkgutil.get_data('library', 'b.txt').decode(), importlib.resources.files('library').joinpath('b.txt').read_text()]";
    let files = [
        ("src/plugin.py", &*plugin(imports, expression)),
        ("src/sibling.py", "s = 1"),
        ("src/a.txt", "é"),
        ("vendor/library/__init__.py", ""),
        ("vendor/library/b.txt", "b"),
    ];
    assert_eq!(Home::with("").run_script(&files).payload(), json!([1, "é", "é", "b", "b"]));
}

#[test]
fn each_call_has_its_own_random_numbers_and_the_real_time() {
    let home = Home::with("");
    let first = home
        .run_script(&[(
            "plugin.py",
            &plugin("import random, time, uuid", "[random.random(), uuid.uuid4(), time.time()]"),
        )])
        .payload();
    let second = home.run(&["tool", "run", "script"]).payload();
    assert!((0..3).all(|at| first[at] != second[at]), "{first} {second}");
}

#[test]
fn an_error_shows_the_author_s_files_and_lines() {
    let plugin = "from lib.deep import explode\n\n\nasync def execute(sdk):\n    print('before', end='')\n    explode()\n";
    let deep = "import json\ndef explode():\n    json.loads('{')\n";
    let error = Home::with("").run_script(&[("plugin.py", plugin), ("lib/deep.py", deep)]).failed();
    error
        .has("before")
        .has("JSONDecodeError")
        .has("at explode (lib/deep.py:3): json.loads('{')")
        .has("at execute (plugin.py:6)");
    error.lacks("triggerfish_runtime");
}

#[test]
fn a_call_that_cannot_end_well_says_why() {
    let home = Home::with("");
    for (body, error) in [
        ("import numpy", "pure Python from its own folder or vendor/"),
        ("import asyncio; await asyncio.Event().wait()", "nothing will finish"),
        ("return [1]", "must return {\"success\""),
        ("raise SystemExit(3)", "SystemExit: 3"),
        (
            "sdk.emit_data({'classification': 'PUBLIC', 'payload': object()})",
            "cannot be written as JSON",
        ),
        ("again = lambda: again(); again()", "RecursionError"),
    ] {
        home.run_script(&[("plugin.py", &format!("async def execute(sdk):\n    {body}"))])
            .failed()
            .has(error);
    }
}

#[test]
fn a_mistake_is_found_when_it_is_added_and_none_of_the_code_runs() {
    let home = Home::with("");
    home.add_script(&[("plugin.py", "async def execute(sdk):\n\n    return (")])
        .failed()
        .has("plugin.py:3: '(' was never closed");
    home.add_script(&[("plugin.py", "def execute(sdk): pass"), ("b.py", "\n x = 1")])
        .failed()
        .has("b.py:2: unexpected indent");
    home.add_script(&[("plugin.py", "def run(sdk): pass")])
        .failed()
        .has("must have `async def execute(sdk)`");
    home.add_script(&[("plugin.py", "while True: pass\ndef execute(sdk): pass")])
        .ok()
        .has("UNTRUSTED");
}

#[test]
fn a_component_from_stock_componentize_py_runs_as_a_plugin() {
    let (home, api) = (Home::with(""), Server::start(|request| Reply::json(json!(request.target))));
    let (tools, built) = (guests().python_tools().unwrap(), home.path("../bare.wasm"));
    let mut componentize = Command::new(tools.join("bin/componentize-py"));
    componentize.current_dir(workspace()).env("VIRTUAL_ENV", &tools);
    componentize.args([
        "-d",
        "wit",
        "-w",
        "plugin",
        "componentize",
        "app",
        "-p",
        "tests/guests/bare-python",
        "-o",
    ]);
    let output = componentize.arg(&built).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    // Each build differs, so its compiled code is kept out of the cache that the tests share.
    let run = |arguments: &[&str]| {
        Running::start(home.command(arguments).env_remove("TRIGGERFISH_CACHE")).finish()
    };
    run(&[
        "component",
        "add",
        &home.package("bare", &built, &format!("services.api.url = '{}'", api.url)),
    ])
    .ok();
    run(&["component", "classify", "bare", "INTERNAL"]).ok();
    let call = |endpoint: &str| {
        run(&["tool", "run", "bare", &json!({ "endpoint": endpoint }).to_string()]).json()
    };
    assert_eq!(call("one")["classification"], "INTERNAL");
    assert_eq!(
        call("two")["data"][0]["payload"],
        json!({ "answer": "/two", "before": "\"/one\"" })
    );
}
