//! The server of `unspool view`. It embeds the page, and answers the page's questions from an
//! [`Explorer`](unspool::analysis::Explorer).
//!
//! One thread speaks HTTP, and lets in only what has the token. Each question then gets a thread of its own, which gives up
//! once the page has stopped waiting.

mod api;
mod assets;
mod guard;
mod http;
mod recent;
mod turns;
mod viewer;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::ControlFlow;
use std::sync::mpsc;

use unspool::analysis::{SourceMap, StackOptions};
use unspool::{Recording, Summary};

pub use self::api::Refusal;
use self::guard::Token;
use self::http::Question;
pub use self::viewer::Viewer;

/// How a recording is shown.
#[derive(Clone, Debug)]
pub struct Settings {
    /// What the page calls it.
    pub title: String,
    /// What its stacks hold.
    pub stacks: StackOptions,
    /// Where its sources are.
    pub sources: SourceMap,
    /// Puts a message of the library in the caller's words.
    pub reword: fn(&str) -> String,
}

/// A port on the loopback address, and the token that opens it.
#[derive(Debug)]
pub struct Server {
    listener: TcpListener,
    port: u16,
    token: Token,
}

/// What the serving thread waits for.
enum Event {
    Asked(Question),
    Indexed(Summary),
}

impl Server {
    /// Listens on a port of 127.0.0.1, or for 0 on any that is free.
    ///
    /// # Errors
    ///
    /// If the port cannot be had, or the system has no random numbers.
    pub fn bind(port: u16) -> io::Result<Server> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        Ok(Server { port: listener.local_addr()?.port(), listener, token: Token::random()? })
    }

    /// That of the page. Whoever knows it can read the recording and its sources.
    pub fn url(&self) -> String {
        format!("http://{}:{}/{}/", Ipv4Addr::LOCALHOST, self.port, self.token.as_str())
    }

    /// Serves the page at once, and indexes the recording meanwhile. `indexed` is then told what that came across, and
    /// serving ends only if it breaks.
    ///
    /// # Errors
    ///
    /// If the system has no threads or no files to spare.
    pub fn serve<T>(
        self,
        recording: &Recording,
        settings: Settings,
        mut indexed: impl FnMut(&Summary) -> ControlFlow<T>,
    ) -> io::Result<T> {
        let viewer = &Viewer::new(recording, settings);
        let (sender, events) = mpsc::channel();
        let questions = sender.clone();
        http::start(self.listener, self.token, move |question| _ = questions.send(Event::Asked(question)))?;
        std::thread::scope(|scope| {
            std::thread::Builder::new()
                .spawn_scoped(scope, move || sender.send(Event::Indexed(viewer.index())).ok())?;
            loop {
                match events.recv().map_err(io::Error::other)? {
                    // A question that gets no thread is dropped, and the page is told so.
                    Event::Asked(question) => {
                        _ = std::thread::Builder::new().spawn_scoped(scope, move || question.put_to(viewer));
                    }
                    Event::Indexed(summary) => {
                        if let ControlFlow::Break(result) = indexed(&summary) {
                            return Ok(result);
                        }
                    }
                }
            }
        })
    }
}
