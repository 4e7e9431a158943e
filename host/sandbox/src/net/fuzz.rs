//! Random addresses, URLs and answers against plain models. Nothing here opens a socket.

mod addresses;
mod grants;
mod scrubbing;
