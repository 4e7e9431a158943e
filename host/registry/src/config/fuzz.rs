//! A random config, written in any of TOML's forms, must be read as it was meant.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;

const KEY: &str = "hunter2";

/// A section's name, or none for the top, and its keys with their values as written.
type Sections = Vec<(&'static str, Vec<(&'static str, String)>)>;

#[derive(Debug, Clone, PartialEq)]
struct Meant {
    port: u16,
    vouching: bool,
    context_tokens: u32,
    /// The provider's, the channel's, a stranger's, a group's and a service's.
    levels: [Level; 5],
    owner: i64,
    approvals: bool,
}

impl Meant {
    /// Each bit of `style` picks between two spellings.
    fn sections(&self, style: u16) -> Sections {
        let pick = |bit: usize, one: String, other| if style >> bit & 1 == 0 { one } else { other };
        let level = |at: usize| {
            let name = self.levels[at].name();
            pick(at, format!("\"{name}\""), format!("'{}'", name.to_lowercase()))
        };
        let Meant { port, vouching, context_tokens: tokens, owner, approvals, .. } = self;
        let listen = pick(5, format!("{port}"), format!("'localhost:{port}'"));
        let provider = vec![
            ("classification", level(0)),
            ("context_tokens", pick(6, format!("{tokens}"), format!("' {tokens}'"))),
            ("api_key", format!("\"{KEY}\"")),
        ];
        let channel = vec![
            ("classification", level(1)),
            ("strangers", level(2)),
            ("groups", level(3)),
            ("owners", pick(7, format!("{owner}"), format!("['{owner}',]"))),
            ("approvals", approvals.to_string()),
        ];
        vec![
            ("", vec![("listen", listen), ("vouching", vouching.to_string())]),
            ("providers.main", provider),
            ("channels.chat", channel),
            ("plugins.desk.services.board", vec![("accepts", level(4))]),
            ("budget", vec![("per_day", "1_000".to_owned())]),
        ]
    }

    fn read_from(text: &str) -> Meant {
        let config = parse(text).unwrap();
        let chat = config.channels.iter().find(|channel| channel.name.as_str() == "chat").unwrap();
        let (provider, access) = (&config.providers[0], &chat.access);
        let levels = [
            provider.classification,
            chat.classification,
            access.strangers,
            Some(access.groups),
            config.plugins["desk"].services["board"].accepts,
        ];
        Meant {
            port: config.listen.port(),
            vouching: config.vouching,
            context_tokens: provider.context_tokens.unwrap().get(),
            levels: levels.map(Option::unwrap),
            owner: access.owners.concat().parse().unwrap(),
            approvals: access.approvals,
        }
    }
}

fn meant() -> impl Strategy<Value = Meant> {
    (any::<(u16, bool, i64, bool)>(), 1..u32::MAX, prop::array::uniform5(select(Level::ALL)))
        .prop_map(|((port, vouching, owner, approvals), context_tokens, levels)| Meant {
            port,
            vouching,
            context_tokens,
            levels,
            owner,
            approvals,
        })
}

/// With dotted keys, inline tables or headings, and perhaps as Windows saves it.
fn written(sections: &Sections, style: u16) -> String {
    let section = |(name, keys): &(&str, Vec<(&str, String)>)| {
        let pairs = keys.iter().map(|(key, value)| format!("{key} = {value}"));
        match (*name, (style >> 8) % 3) {
            ("", _) => pairs.map(|pair| format!("{pair}\n")).collect(),
            (_, 0) => pairs.map(|pair| format!("{name}.{pair}\n")).collect(),
            (_, 1) => format!("{name} = {{ {} }}\n", pairs.collect::<Vec<_>>().join(", ")),
            _ => format!("[{name}] # é\n\t{}\n", pairs.collect::<Vec<_>>().join("\n\t")),
        }
    };
    let text: String = sections.iter().map(section).collect();
    if style >> 15 == 0 { text } else { format!("\u{feff}{}", text.replace('\n', "\r\n")) }
}

fn parse(text: &str) -> Result<Config, String> {
    Config::parse(Path::new("file"), text.to_owned()).map_err(|error| error.to_string())
}

proptest! {
    #[test]
    fn it_is_read_as_meant_before_and_after_a_command_edits_it(meant in meant(), style: u16) {
        let text = written(&meant.sections(style), style);
        prop_assert_eq!(&Meant::read_from(&text), &meant);

        let keys = [("component".to_owned(), "telegram".to_owned())].into_iter();
        let text = edit::add_channel(&text, "phone", keys).unwrap();
        let text = edit::choose_provider(&text, "main").unwrap();
        let text = edit::storage_from("[storage]\ncomponent = 'memory'", &text).unwrap();
        prop_assert_eq!(&Meant::read_from(&text), &meant);
        let config = parse(&text).unwrap();
        prop_assert!(
            config.channels.iter().any(|channel| channel.component.as_str() == "telegram")
        );
        prop_assert_eq!(config.storage.component.unwrap().to_string(), "memory");
    }

    #[test]
    fn a_value_that_fits_no_key_is_refused_at_its_line(
        meant in meant(),
        style: u16,
        (section, key) in any::<(Index, Index)>(),
        unfit in select(&["'un fit'", "1.5", "[[]]", "{ a = 1 }", "nothing", "“PUBLIC”"]),
    ) {
        let mut sections = meant.sections(style);
        let (name, keys) = section.get_mut(&mut sections);
        let (name, (key, value)) = (*name, key.get_mut(keys));
        // The first is the component's to judge, and the second may be any text.
        prop_assume!(*key != "api_key" && (*key, unfit) != ("owners", "'un fit'"));
        *value = unfit.to_owned();
        let mistake = format!("{key} = {unfit}");

        let text = written(&sections, style);
        // A plugin's services are read as one key, which starts at their heading.
        let is_named = |line: &str| {
            line.contains(&mistake) || line.contains(name) && name.contains("services")
        };
        let error = parse(&text).err().unwrap();
        let mut lines = text.lines().zip(1..).filter(|(line, _)| is_named(line));
        prop_assert!(
            lines.any(|(_, line)| error.starts_with(&format!("file, line {line}: "))),
            "{}",
            error
        );
    }

    #[test]
    fn no_slip_of_a_key_makes_an_error_quote_a_secret(
        meant in meant(),
        style: u16,
        (offset, lost, gained) in (0..24_usize, 0..2_usize, "[]\\[{}\"'=.,#\\\\ \n“]?"),
    ) {
        let mut text = written(&meant.sections(style), style);
        let at = text.find("api_key").unwrap() + offset;
        text.replace_range(at..at + lost, &gained);
        let error = parse(&text).err().unwrap_or_default();
        prop_assert!(!error.contains(KEY), "{}", error);
    }
}
