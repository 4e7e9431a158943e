//! `component new` and `component dev`, in folders outside the checkout.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Home, Language, Text, guests, runtimes};

in_each_language!(a_new_plugin_works_as_it_is);

fn a_new_plugin_works_as_it_is(language: Language) {
    let home = Home::with("");
    let name = format!("{language:?}").to_lowercase();
    home.run(&["component", "new", "my-greeter", "--lang", &name])
        .ok()
        .has("triggerfish component dev my-greeter");
    home.run(&["component", "new", "my-greeter"]).one_error().has("is not empty");

    let folder = home.path("../my-greeter");
    if language == Language::Rust {
        // Only to spare later runs the download and the build.
        let (kept, built) =
            (guests().target_dir.join("scaffold"), "wasm32-wasip2/release/my_greeter.wasm");
        fs::copy(
            triggerfish_guest_build::workspace().join("Cargo.lock"),
            folder.join("Cargo.lock"),
        )
        .unwrap();
        let mut cargo = triggerfish_guest_build::cargo_build().unwrap();
        let output = cargo
            .current_dir(&folder)
            .arg("--release")
            .arg("--target-dir")
            .arg(&kept)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::create_dir_all(folder.join("target").join(built).parent().unwrap()).unwrap();
        fs::copy(kept.join(built), folder.join("target").join(built)).unwrap();
    } else {
        runtimes();
    }

    home.run(&["component", "add", "my-greeter"]).ok();
    home.run(&["component", "classify", "my-greeter", "PUBLIC"]).ok();
    assert_eq!(
        home.run(&["tool", "run", "my-greeter"]).payload(),
        json!({ "greeting": "Hello, world!", "count": 1 })
    );
    assert_eq!(
        home.run(&["tool", "run", "my-greeter", r#"{"name": "Bo"}"#]).payload(),
        json!({ "greeting": "Hello, Bo!", "count": 2 })
    );
}

#[test]
fn dev_reloads_on_change_gets_over_mistakes_and_leaves_the_home_alone() {
    runtimes();
    let home = Home::with("");
    home.run(&["component", "new", "greeter"]).ok();
    let file = home.path("../greeter/plugin.ts");
    let source = fs::read_to_string(&file).unwrap();

    let mut dev = home.start(&["component", "dev", "greeter"]);
    dev.wait_for("Loaded `greeter`");
    dev.write("greeter {\"name\": \"Bo\"}\n");
    dev.wait_for("Hello, Bo!");
    fs::write(&file, source.replace("const count", "const const")).unwrap();
    dev.wait_for("plugin.ts:4: ");
    fs::write(&file, source.replace("Hello", "Ahoy")).unwrap();
    dev.wait_for("Ahoy, Bo!");
    dev.output().has("\"count\": 2");

    dev.signal(Signal::INT);
    dev.finish().ok();
    home.run(&["component", "list"]).ok().lacks("greeter");
}
