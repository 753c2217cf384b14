//! The files of the page, which are part of the program.

macro_rules! files {
    ($($path:literal)*) => {
        &[$(($path, include_str!(concat!("../page/", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = files! {
    "actions.js" "api.js" "canvas.js" "dom.js" "format.js" "icon.svg" "index.html" "indexing.js" "keys.js"
    "loading.js" "main.js" "search.js" "splitter.js" "state.js" "theme.js" "tooltip.js" "types.js" "url.js"

    "panels/call.js" "panels/comparison.js" "panels/durations.js" "panels/empty.js" "panels/flame-boxes.js"
    "panels/flame.js" "panels/functions.js" "panels/histogram.js" "panels/notes.js" "panels/panels.js"
    "panels/source.js" "panels/steps.js" "panels/tabs.js"

    "style/base.css" "style/frame.css" "style/panels.css" "style/timeline.css"

    "timeline/arrows.js" "timeline/calls.js" "timeline/hit.js" "timeline/ipc.js" "timeline/labels.js"
    "timeline/layout.js" "timeline/marks.js" "timeline/minimap.js" "timeline/motion.js"
    "timeline/picture.js" "timeline/pointer.js" "timeline/ruler.js" "timeline/scene.js"
    "timeline/timeline.js" "timeline/tracks.js"
};

/// The media type and the text of the file at a path.
pub(crate) fn find(path: &str) -> Option<(&'static str, &'static str)> {
    let path = if path.is_empty() { "index.html" } else { path };
    let &(_, text) = FILES.iter().find(|&&(known, _)| known == path)?;
    let kind = match path.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((kind, text))
}
