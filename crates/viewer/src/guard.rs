//! Who may ask.

use std::io;

use hyper::header::HOST;
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Uri};
use subtle::ConstantTimeEq;

/// The first part of every path. Other users of the machine, and other pages in the browser, cannot guess it.
#[derive(Debug)]
pub(crate) struct Token(String);

impl Token {
    pub(crate) fn random() -> io::Result<Token> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)?;
        Ok(Token(format!("{:032x}", u128::from_le_bytes(bytes))))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The path after the token, if the request may be answered.
    pub(crate) fn admit<'a>(&self, uri: &'a Uri, headers: &HeaderMap) -> Option<&'a str> {
        let (token, rest) = uri.path().strip_prefix('/')?.split_once('/')?;
        (bool::from(token.as_bytes().ct_eq(self.0.as_bytes())) && is_loopback(headers)).then_some(rest)
    }
}

/// A site that points its own name at 127.0.0.1 still sends that name. Any port will do, since SSH can forward another.
fn is_loopback(headers: &HeaderMap) -> bool {
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|host| ["127.0.0.1", "localhost", "[::1]"].contains(&host.host()))
}
