//! Lays the sections out as HTML. All text passes through `escape`, here or in `chart`.

use anyhow::Result;

use super::escape;
use super::sections::{self, Section};
use crate::bench::results::Results;
use crate::bench::summary;
use crate::bench::text::Table;

pub fn render(results: &Results) -> Result<String> {
    let title = escape(&format!("What filters buy on {}", results.data));
    let sections: String = sections::all(results)?.iter().map(section).collect();
    let method = paragraphs([&summary::method(results)].into_iter().chain(&results.notes));
    let style = include_str!("style.css");
    Ok(format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
<main>
<h1>{title}</h1>
{sections}<section>
<h2>Method and notes</h2>
{method}<p>Measured by <code>skipstone bench</code>.</p>
</section>
</main>
</html>
"#
    ))
}

fn section(Section { heading, text, code, charts, numbers }: &Section) -> String {
    let code = code.as_ref().map(|code| format!("<pre><code>{}</code></pre>\n", escape(code)));
    format!(
        "<section>\n<h2>{}</h2>\n<div class=\"columns\">\n\
         <div class=\"text\">\n{}{}</div>\n{}\n</div>\n\
         <details><summary>The numbers</summary>\n{}</details>\n</section>\n",
        escape(heading),
        paragraphs(text.iter()),
        code.unwrap_or_default(),
        charts.join("\n"),
        table(numbers),
    )
}

fn paragraphs<'a>(texts: impl Iterator<Item = &'a String>) -> String {
    texts.map(|text| format!("<p>{}</p>\n", escape(text))).collect()
}

fn table(rows: &Table) -> String {
    let row = |(index, cells): (usize, &Vec<String>)| {
        let tag = if index == 0 { "th" } else { "td" };
        let cells: String =
            cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).collect();
        format!("<tr>{cells}</tr>\n")
    };
    format!("<table>\n{}</table>\n", rows.iter().enumerate().map(row).collect::<String>())
}
