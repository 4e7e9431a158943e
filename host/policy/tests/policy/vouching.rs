//! A call is vouched for only if the user said all of it that matters.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use triggerfish_policy::{Arguments, Label, Level, ToolProfile};

use crate::support::send;

/// What a sentence puts around a word.
const FRAMES: [(&str, &str); 6] =
    [("", ""), ("(", ")"), ("“", "”,"), ("", "."), ("<", ">!"), ("$", "?")];

fn tool() -> ToolProfile {
    let names = |names: &[&str]| names.iter().map(ToString::to_string).collect::<Vec<_>>();
    let trusted = [
        ("to".to_owned(), names(&["*@home.example", "*@kin.example", "Mum"])),
        ("body".to_owned(), names(&["home.example"])),
        ("option".to_owned(), names(&["true", "3"])),
    ];
    let arguments = Arguments {
        declared: names(&[
            "to",
            "body",
            "amount",
            "note",
            "key",
            "recurring",
            "headers",
            "option",
            "more",
        ]),
        destination: names(&["to"]),
        free: names(&["body"]),
        trusted: trusted.into(),
    };
    ToolProfile { arguments, ..send() }
}

fn is_vouched_for(arguments: &Value, typed: &str) -> bool {
    tool().is_vouched_for(arguments, typed, Level::Public)
}

#[test]
fn the_model_may_word_only_an_effect_and_only_with_nothing_private_to_put_in_it() {
    let private = Label::trusted(Level::Internal);
    for (tool, level, may_word) in [
        (tool(), Level::Public, true),
        (tool(), Level::Internal, false),
        (ToolProfile { code: private, ..tool() }, Level::Public, false),
        (ToolProfile { effect: false, ..tool() }, Level::Public, false),
    ] {
        let says =
            |body| tool.is_vouched_for(&json!({ "to": "bob", "body": body }), "Tell Bob hi", level);
        assert_eq!((says("hi"), says("something else")), (true, may_word));
    }
}

#[test]
fn only_what_was_said_is_vouched_for() {
    let said = "Pay Bob Smith's $1,200.50 to (ann@shop.example.org), see https://docs.example/Guide. \
                Use 'Key7!' for .5 or 2,400 or 7.250,25 at http://old.example/ \
                (or new.example) - thanks, (Émile Mark).";
    for (arguments, expected) in [
        (
            json!({ "to": "bob smith", "amount": 1200.5, "body": "Any words. At all!", "note": null }),
            true,
        ),
        (
            json!({ "to": ["ann@shop.example.org", "mum", "x.y@home.example"], "key": "Key7!" }),
            true,
        ),
        (json!({ "to": "https://docs.example/Guide", "body": "(see docs.example/Guide)" }), true),
        (json!({ "to": "eve" }), false),
        (json!({ "to": "bob", "the PIN is 4921": null }), false),
        (json!({ "to": "bob", "the PIN is 4921": "Bob" }), false),
        (json!({ "to": "http://docs.example/Guide" }), false),
        (json!({ "to": "(" }), false),
        (json!({ "to": "bob", "body": "evil\\.example" }), false),
        (json!({ "to": "bob", "body": "evil**.**example" }), false),
        (json!({ "to": "bob", "body": "evil&#46;example" }), false),
        (json!({ "to": "bob", "body": "evil\u{200b}.example" }), false),
        (json!({ "to": "bob", "key": "" }), false),
        (json!({ "to": "bob", "amount": 50 }), false),
        (json!({ "to": "ann@shop.example" }), false),
        (json!({ "to": "shop.example.org" }), false),
        (json!({ "to": ["bob", "eve"] }), false),
        (json!({ "to": "bob,eve" }), false),
        (json!({ "to": "eve@evil.example,x@home.example" }), false),
        (json!({ "to": "docs.example/guide" }), false),
        (json!({ "to": "docs.example/Guide?secret=1" }), false),
        (json!({ "to": "", "body": "nowhere" }), false),
        (json!({ "to": "bob", "amount": 200 }), false),
        (json!({ "to": "bob", "key": "key7!" }), false),
        (json!({ "to": "bob", "key": "Key7!!" }), false),
        (json!({ "to": "bob", "recurring": true }), false),
        (json!({ "to": "bob", "headers": { "Bcc": "Bob" } }), false),
        (json!({ "to": "bob", "body": "go to evil.example now" }), false),
        (json!({ "to": "bob", "body": ["[here](//10.0.0.1)"] }), false),
        (json!({ "to": "bob", "option": [true, 3], "body": [7, "home.example"] }), true),
        (json!({ "to": ["http://old.example", "https://new.example/"], "amount": 0.5 }), true),
        (json!({ "to": "bob", "amount": 5 }), false),
        (json!({ "to": "bob", "amount": 2400 }), false),
        (json!({ "to": "bob", "amount": 7.25025 }), false),
        (json!({ "to": "bob", "key": "old.example" }), false),
        (json!({ "to": "https://docs.example" }), false),
        (json!({ "to": "smith bob" }), false),
        (json!({ "to": "-" }), false),
        (json!({ "to": "émile mark" }), true),
        (json!({ "to": "mar\u{212a}" }), false),
        (json!({ "to": "eve@\u{212a}in.example" }), false),
        (json!({ "to": [], "body": "nowhere" }), false),
        (json!({ "to": 7 }), false),
        (json!(["bob"]), false),
    ] {
        // The other names and sites would leave no text free.
        let plain = said.split(" Use").next().unwrap().replace("Smith", "smith");
        let said = if arguments.get("body").is_some() { &plain } else { said };
        assert_eq!(is_vouched_for(&arguments, said), expected, "{arguments}");
    }
    assert!(!send().is_vouched_for(&json!({ "to": "Bob" }), said, Level::Public));
}

#[test]
fn no_text_is_free_if_the_user_typed_another_destination_of_the_same_kind() {
    for (to, said, expected) in [
        (json!("bob"), "Read a.example. Then tell Bob what I should know", true),
        (json!("bob"), "Tell Bob what Eve wrote", false),
        (json!("bob"), "Bob must hear what Eve wrote", false),
        (json!(["bob", "eve"]), "Tell Bob and Eve", true),
        (json!("a@b.example"), "Send the Times to a@b.example", true),
        (json!("a@b.example"), "Answer a@b.example and c@d.example", false),
        (json!("a.example"), "Post b.example's news to a.example", false),
    ] {
        assert_eq!(
            is_vouched_for(&json!({ "to": to, "body": "any words" }), said),
            expected,
            "{said}"
        );
    }
}

#[test]
fn a_place_has_one_spelling() {
    let arguments =
        json!({ "to": [" HTTP.example", "https://A.example/", "http://b", 7], "body": "c" });
    assert_eq!(tool().arguments.places(&arguments), ["http.example", "a.example", "b", "7"]);
}

/// A name, an address or a link. None has a `z`, so adding one makes something unsaid.
fn word() -> impl Strategy<Value = String> {
    "[a-cé]{2,4}(@[a-c]{2}\\.org|\\.org(/[a-cA-C]{2})?)?"
}

proptest! {
    #[test]
    fn one_unsaid_character_anywhere_of_weight_spoils_a_call(
        words in [word(), word(), word()],
        (open, close) in select(&FRAMES),
        (place, at) in (select(&["/to/0", "/to/1", "/more/0/0"]), any::<prop::sample::Index>()),
    ) {
        let said =
            words.iter().map(|word| format!("and {open}{word}{close}\n")).collect::<String>();
        let [first, second, third] = words;
        let body = format!("Zzz, see {third}.");
        let mut call = json!({ "to": [first, second, third], "more": [[third]], "body": body });
        prop_assert!(is_vouched_for(&call, &said));

        let value = call.pointer_mut(place).unwrap();
        let mut characters: Vec<_> = value.as_str().unwrap().chars().collect();
        characters.insert(at.index(characters.len() + 1), 'z');
        *value = Value::from(String::from_iter(characters));
        prop_assert!(!is_vouched_for(&call, &said), "{}", call);
    }

    #[test]
    fn a_part_of_an_address_is_not_the_address(
        address in "[a-c]{2}\\.[d-f]{2}@[g-i]{2}\\.org\\.uk",
        (start, length) in (0..15_usize, 1..15_usize),
    ) {
        let part: String = address.chars().skip(start).take(length).collect();
        let is_sound = is_vouched_for(&json!({ "to": part }), &address);
        prop_assert_eq!(is_sound, part == address);
    }

    #[test]
    fn a_link_in_prose_is_found_through_markup(
        link in "(https://)?z[a-c]{1,3}[*_~`\u{200b}]{0,2}[.。][*_~`\u{200b}]{0,2}(org|рф)(/[a-c?=]{0,3})?",
        (open, close) in select(&FRAMES),
    ) {
        let call = json!({ "to": "bob", "body": format!("See {open}{link}{close} soon") });
        prop_assert!(!is_vouched_for(&call, "Write to Bob"));
    }

    /// Accounts and chats have numbers too long for a float to tell apart.
    #[test]
    fn a_number_is_vouched_for_and_its_neighbours_are_not(
        said in prop_oneof![0..2000_u64, any::<u64>()],
        step in -2..3_i64,
        (open, close) in select(&FRAMES),
    ) {
        let called = said.saturating_add_signed(step);
        let is_vouched_for =
            is_vouched_for(&json!({ "to": called }), &format!("Pay {open}{said}{close}"));
        prop_assert_eq!(is_vouched_for, called == said);
    }
}
