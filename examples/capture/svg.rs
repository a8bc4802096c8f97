//! A terminal's screen as SVG. Blocks, rules and dots are shapes, so they join up in any font.

use std::collections::BTreeMap;

use vt100::{Cell, Color, Screen};

const WIDTH: f64 = 8.0;
const HEIGHT: f64 = 17.0;
const MARGIN: f64 = 12.0;
const FONT: &str = r#"font-family="'DejaVu Sans Mono',Menlo,Consolas,monospace" font-size="13.29""#;

/// xterm's 256 colours; boxtop leaves the first 16 alone.
fn rgb(colour: Color, default: &str) -> String {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let [red, green, blue] = match colour {
        Color::Default | Color::Idx(..16) => return default.to_owned(),
        Color::Idx(index @ 232..) => [8 + 10 * (index - 232); 3],
        Color::Idx(index) => [(index - 16) / 36, (index - 16) / 6 % 6, (index - 16) % 6].map(level),
        Color::Rgb(red, green, blue) => [red, green, blue],
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// Rectangles within a cell, as left, top, width and height. `None` for a character that the font draws.
fn shapes(character: char) -> Option<Vec<[f64; 4]>> {
    let (across, down) = ([0.0, 8.0, WIDTH, 1.0], [3.5, 0.0, 1.0, HEIGHT]);
    Some(match character {
        '▁'..='█' => {
            let height = f64::from(character as u32 - '▀' as u32) * HEIGHT / 8.0;
            vec![[0.0, HEIGHT - height, WIDTH, height]]
        }
        '▒' => (0..5).map(|stripe| [0.0, 2.0 + 3.25 * f64::from(stripe), WIDTH, 2.0]).collect(),
        '▏' => vec![[0.0, 0.0, 1.0, HEIGHT]],
        '▐' => vec![[4.0, 0.0, 4.0, HEIGHT]],
        '─' => vec![across],
        '━' => vec![[0.0, 7.0, WIDTH, 3.0]],
        '│' => vec![down],
        '┤' => vec![down, [0.0, 8.0, 4.0, 1.0]],
        '\u{2800}'..='\u{28ff}' => {
            let dots = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)].into_iter().enumerate();
            let raised = dots.filter(|(bit, _)| character as u32 >> bit & 1 == 1);
            raised.map(|(_, (x, y))| [1.0 + 4.0 * f64::from(x), 1.0 + 4.25 * f64::from(y), 2.25, 2.25]).collect()
        }
        _ => return None,
    })
}

fn font_style(cell: &Cell) -> String {
    let styles = [
        (cell.bold(), r#" font-weight="bold""#),
        (cell.italic(), r#" font-style="italic""#),
        (cell.underline(), r#" text-decoration="underline""#),
        (cell.dim(), r#" opacity=".55""#),
    ];
    styles.into_iter().filter_map(|(on, attribute)| on.then_some(attribute)).collect()
}

struct Word {
    x: f64,
    y: f64,
    width: f64,
    style: String,
    text: String,
}

/// Rectangles by colour. One that continues the last is joined to it.
#[derive(Default)]
struct Layer(BTreeMap<String, Vec<[f64; 4]>>);

impl Layer {
    fn add(&mut self, colour: &str, [x, y, width, height]: [f64; 4]) {
        let rectangles = self.0.entry(colour.to_owned()).or_default();
        match rectangles.iter_mut().rev().take(5).find(|it| (it[0] + it[2], it[1], it[3]) == (x, y, height)) {
            Some(before) => before[2] += width,
            None => rectangles.push([x, y, width, height]),
        }
    }

    fn paths(&self) -> String {
        let outline = |[x, y, width, height]: &[f64; 4]| format!("M{x} {y}h{width}v{height}h-{width}z");
        let path = |(colour, rectangles): (_, &Vec<_>)| {
            format!("<path fill=\"{colour}\" d=\"{}\"/>\n", rectangles.iter().map(outline).collect::<String>())
        };
        self.0.iter().map(path).collect()
    }
}

pub fn draw(screen: &Screen, light: bool) -> String {
    let (ink, paper) = if light { ("#1f2328", "#ffffff") } else { ("#d8dee6", "#14171c") };
    let (rows, columns) = (screen.size().0.get(), screen.size().1.get());
    let (mut backgrounds, mut marks, mut words) = (Layer::default(), Layer::default(), Vec::<Word>::new());
    for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
        let Some(cell) = screen.cell(row, column).filter(|cell| !cell.is_wide_continuation()) else { continue };
        let (x, y) = (MARGIN + f64::from(column) * WIDTH, MARGIN + f64::from(row) * HEIGHT);
        let width = if cell.is_wide() { 2.0 * WIDTH } else { WIDTH };
        let (mut front, mut back) = (rgb(cell.fgcolor(), ink), rgb(cell.bgcolor(), paper));
        if cell.inverse() {
            std::mem::swap(&mut front, &mut back);
        }
        if back != paper {
            backgrounds.add(&back, [x, y, width, HEIGHT]);
        }
        let Some(character) = cell.contents().chars().next().filter(|character| *character != ' ') else { continue };
        let style = format!(r#"fill="{front}"{}"#, font_style(cell));
        match (shapes(character), words.last_mut()) {
            (Some(shapes), _) => shapes.iter().for_each(|it| marks.add(&front, [x + it[0], y + it[1], it[2], it[3]])),
            (None, Some(word)) if (word.x + word.width, word.y, &word.style) == (x, y, &style) => {
                word.width += width;
                word.text += cell.contents();
            }
            _ => words.push(Word { x, y, width, style, text: cell.contents().to_owned() }),
        }
    }
    let text = |Word { x, y, width, style, text }: Word| {
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        format!("<text x=\"{x}\" y=\"{}\" textLength=\"{width}\" {style}>{text}</text>\n", y + 13.0)
    };
    let (width, height) = (2.0 * MARGIN + f64::from(columns) * WIDTH, 2.0 * MARGIN + f64::from(rows) * HEIGHT);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" {FONT}>\n<rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"{paper}\"/>\n\
         {}{}{}</svg>\n",
        backgrounds.paths(),
        marks.paths(),
        words.into_iter().map(text).collect::<String>()
    )
}
