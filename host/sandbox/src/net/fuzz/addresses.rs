use std::net::{Ipv4Addr, Ipv6Addr};

use proptest::prelude::*;
use proptest::sample::select;
use url::{Host, Url};

use crate::Endpoint;
use crate::net::address::check_literal;
use crate::net::{host_and_port, is_local};

/// The first address and the length of the prefix.
type Block = ([u8; 4], u32);

const LOCAL: [Block; 4] =
    [([127, 0, 0, 0], 8), ([10, 0, 0, 0], 8), ([172, 16, 0, 0], 12), ([192, 168, 0, 0], 16)];
const SPECIAL: [Block; 6] = [
    ([0, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([169, 254, 0, 0], 16),
    ([192, 0, 0, 0], 24),
    ([198, 18, 0, 0], 15),
    ([224, 0, 0, 0], 3),
];

fn is_in(blocks: &[Block], address: u32) -> bool {
    blocks.iter().any(|(first, bits)| (u32::from_be_bytes(*first) ^ address) >> (32 - bits) == 0)
}

/// Mostly in a block, or at its very edge.
fn address() -> impl Strategy<Value = u32> {
    let blocks = select([LOCAL.as_slice(), &SPECIAL].concat());
    (blocks, any::<u32>(), 0..6_usize).prop_map(|((first, bits), random, choice)| {
        let (first, rest) = (u32::from_be_bytes(first), u32::MAX >> bits);
        let (last, within) = (first | rest, first | (random & rest));
        [first.wrapping_sub(1), first, within, last, last.wrapping_add(1), random][choice]
    })
}

fn may_dial(host: &str, named_by_owner: bool) -> bool {
    let url = format!("http://{host}/").parse().unwrap();
    check_literal(&Endpoint { url, named_by_owner }).is_ok()
}

proptest! {
    #[test]
    fn an_address_is_judged_the_same_however_it_is_spelt(address in address()) {
        let (dotted, [a, b, c, d]) = (Ipv4Addr::from(address), address.to_be_bytes());
        let plain = [
            format!("{dotted}"),
            format!("{dotted}.:8080"),
            format!("{address}"),
            format!("{address:#x}"),
            format!("0{a:o}.0{b:o}.0{c:o}.0{d:o}"),
            format!("{a}.{}", address & 0xff_ffff),
            format!("{a}。{b}。{c}。{d}"),
        ];
        let wrapped = [
            format!("[::ffff:{dotted}]"),
            format!("[64:ff9b::{dotted}]"),
            format!("[2002:{a:x}{b:02x}:{c:x}{d:02x}::1]"),
        ];
        let is_public = !is_in(&LOCAL, address) && !is_in(&SPECIAL, address);
        for host in plain.iter().chain(&wrapped) {
            prop_assert_eq!(may_dial(host, false), is_public, "{}", host);
            prop_assert!(may_dial(host, true));
            let url = Url::parse(&format!("http://{host}")).unwrap();
            prop_assert_eq!(is_local(&url), plain.contains(host) && is_in(&LOCAL, address));
        }
    }

    #[test]
    fn no_address_outside_the_global_block_of_ipv6_is_public(mut segments: [u16; 8]) {
        // So that it wraps no IPv4 address.
        segments[1] |= 0xe000;
        segments[2] |= 1;
        let is_public = may_dial(&format!("[{}]", Ipv6Addr::from(segments)), false);
        prop_assert_eq!(is_public, segments[0] >> 13 == 1);
    }

    #[test]
    fn a_streams_host_and_port_are_found_in_any_form_and_a_password_is_refused(
        scheme in select(&["", "postgres://", "https://", "imaps://"]),
        login in select(&["", "ann@", "ann:hunter2@"]),
        host in select(&["db.example", "DB.Example", "192.0.2.1", "[2001:db8::1]"]),
        port in prop::option::of(prop_oneof![Just(443), any::<u16>()]),
        rest in select(&["", " ", "/main", "/main?sslmode=require", "/?password=hunter2"]),
    ) {
        let written_port = port.map(|port| format!(":{port}")).unwrap_or_default();
        let address = format!("{scheme}{login}{host}{written_port}{rest}");
        let read = host_and_port(&address);
        if address.contains("hunter2") {
            prop_assert!(!read.unwrap_err().contains("hunter2"));
        } else {
            prop_assert_eq!(read, Ok((Host::parse(host).unwrap(), port)));
        }
    }
}
