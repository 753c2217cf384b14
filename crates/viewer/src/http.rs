//! Requests and responses.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::guard::Token;
use crate::{Refusal, Viewer, assets};

const TEXT: &str = "text/plain; charset=utf-8";

/// The page runs only its own files, talks only to this server, and cannot turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// A request for `api/NAME?QUERY`.
pub(crate) struct Question {
    name: String,
    query: String,
    /// It is closed when the page hangs up.
    reply: oneshot::Sender<Result<Vec<u8>, Refusal>>,
}

impl Question {
    pub(crate) fn put_to(self, viewer: &Viewer<'_>) {
        let answer = viewer.answer(&self.name, &self.query, &|| !self.reply.is_closed());
        _ = self.reply.send(answer);
    }
}

/// Starts a thread that serves the page's files, and gives its questions to `ask`.
pub(crate) fn start(
    listener: std::net::TcpListener,
    token: Token,
    ask: impl Fn(Question) + Send + Sync + 'static,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    let site = Arc::new(Site { token, ask });
    std::thread::Builder::new().spawn(move || runtime.block_on(accept(listener, site))).map(drop)
}

async fn accept(listener: TcpListener, site: Arc<Site<impl Fn(Question) + Send + Sync + 'static>>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // There are too many connections, until some of them end.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        _ = stream.set_nodelay(true);
        let site = Arc::clone(&site);
        tokio::spawn(async move {
            let service = service_fn(|request| async { Ok::<_, Infallible>(site.respond(request).await) });
            http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service)
                .await
        });
    }
}

struct Site<F> {
    token: Token,
    ask: F,
}

impl<F: Fn(Question)> Site<F> {
    async fn respond(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let Some(path) = self.token.admit(request.uri(), request.headers()) else {
            return response(StatusCode::FORBIDDEN, TEXT, "Open the URL that `unspool view` has printed.");
        };
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return response(StatusCode::METHOD_NOT_ALLOWED, TEXT, "Nothing here can be changed.");
        }
        let Some(name) = path.strip_prefix("api/") else {
            return match assets::find(path) {
                Some((kind, text)) => response(StatusCode::OK, kind, text),
                None => response(StatusCode::NOT_FOUND, TEXT, "The page has no such file."),
            };
        };
        let (reply, answer) = oneshot::channel();
        (self.ask)(Question {
            name: name.into(),
            query: request.uri().query().unwrap_or_default().into(),
            reply,
        });
        match answer.await {
            Ok(Ok(json)) => response(StatusCode::OK, "application/json", json),
            Ok(Err(Refusal::Malformed(message))) => response(StatusCode::BAD_REQUEST, TEXT, message),
            Ok(Err(Refusal::NotFound(message))) => response(StatusCode::NOT_FOUND, TEXT, message),
            Ok(Err(Refusal::NotReady)) => {
                response(StatusCode::SERVICE_UNAVAILABLE, TEXT, "The index is being built.")
            }
            Ok(Err(Refusal::Unwanted)) | Err(_) => response(
                StatusCode::INTERNAL_SERVER_ERROR,
                TEXT,
                "The server gave no answer. Its terminal may say why.",
            ),
        }
    }
}

fn response(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    let headers = HEADERS.into_iter().chain([(header::CONTENT_TYPE, kind)]);
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
