//! No guest has sockets. WASI's own refusal is silent, and this one is audited.

use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::p2::bindings::sockets::ip_name_lookup::ResolveAddressStream;
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddressFamily};
use wasmtime_wasi::p2::{Network, TcpSocket, UdpSocket};

use super::instance::State;

/// The version that wasmtime-wasi links. Under any other these would not be reached.
const WASI: &str = "0.2.12";

pub(crate) fn refuse_in(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let interface = |name| format!("wasi:sockets/{name}@{WASI}");
    linker.allow_shadowing(true);
    (linker.instance(&interface("tcp-create-socket"))?)
        .func_wrap("create-tcp-socket", refuse::<(IpAddressFamily,), TcpSocket>)?;
    (linker.instance(&interface("udp-create-socket"))?)
        .func_wrap("create-udp-socket", refuse::<(IpAddressFamily,), UdpSocket>)?;
    let resolve = refuse::<(Resource<Network>, String), ResolveAddressStream>;
    linker.instance(&interface("ip-name-lookup"))?.func_wrap("resolve-addresses", resolve)?;
    linker.allow_shadowing(false);
    Ok(())
}

fn refuse<Arguments, T>(
    store: StoreContextMut<'_, State>,
    _: Arguments,
) -> wasmtime::Result<(Result<Resource<T>, ErrorCode>,)> {
    store.data().exit.refuse_socket();
    Ok((Err(ErrorCode::AccessDenied),))
}
