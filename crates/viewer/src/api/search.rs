//! The functions that some typed text may mean.

use serde::Deserialize;
use serde_json::{Value, json};
use unspool::analysis::select_functions;

use super::{Answer, Asked, json, values};

const MAX_FOUND: usize = 40;

#[derive(Deserialize)]
struct Query {
    text: String,
}

/// First those that the text selects as a pattern, and then those whose names hold it.
pub(super) fn answer(asked: &Asked<'_, '_>) -> Answer {
    let Query { text } = asked.fields()?;
    let (functions, names) = (asked.explorer.functions(), asked.explorer.names());
    let selected = select_functions(&text, functions);
    let mut is_selected = vec![false; names.len()];
    selected.iter().flatten().for_each(|&index| is_selected[index] = true);

    let lowercase = text.to_lowercase();
    let is_found = |&index: &usize| {
        !values::is_marker(&functions[index])
            && (is_selected[index] || names[index].to_lowercase().contains(&lowercase))
    };
    let mut found: Vec<_> = (0..names.len()).filter(is_found).collect();
    found.sort_by_key(|&index| (!is_selected[index], names[index].len(), &names[index], &functions[index]));
    let suggestions =
        selected.err().filter(|_| found.is_empty()).map(|error| error.suggestions).unwrap_or_default();
    json(&json!({
        "count": found.len(),
        "functions": Value::from_iter(found.iter().take(MAX_FOUND).map(|&it| values::function(asked.explorer, it))),
        "suggestions": Value::from_iter(suggestions.iter().map(|name| &**name)),
    }))
}
