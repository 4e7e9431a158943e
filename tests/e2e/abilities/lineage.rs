//! Why a session has its level, and where its data went.

use serde_json::json;

use crate::support::{Office, SECRET, Text, calls};

#[test]
fn each_datum_has_its_source_and_the_places_that_were_sent_anything_after_it() {
    let office = Office::open();
    let posting = || calls("post", json!({ "steps": [office.post()] }));
    office.model.will([posting(), calls("read", json!({ "steps": [office.read()] })), posting()]);
    office.home.say("post, read, and post again").failed();

    let lineage =
        office.home.run(&["session", "show", "terminal", "--json"]).json()["lineage"].take();
    let of = |source: &str| {
        lineage.as_array().unwrap().iter().find(|datum| datum["source"] == source).unwrap()
    };
    let (message, result) = (of("a message on channel `cli`"), of("the result of `read`"));
    message["went_to"].to_string().has("service `board`").has("service `crm`");
    result["went_to"].to_string().has("provider `main`").has("channel `cli`").lacks("board");
    assert_eq!(
        [&message["level"], &result["level"], &of("service `crm` through `read`")["level"]],
        ["PUBLIC", "CONFIDENTIAL", "CONFIDENTIAL"]
    );
    assert!(result["hash"].is_string() && result["hash"] != message["hash"]);
    lineage.to_string().lacks(SECRET);
    office.home.transcript().has("the result of `read`, CONFIDENTIAL: ");

    office.home.run(&["session", "reset", "terminal"]).ok();
    assert_eq!(
        office.home.run(&["session", "show", "terminal", "--json"]).json()["lineage"],
        json!([])
    );
}
