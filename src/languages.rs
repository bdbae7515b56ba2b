//! The languages' codes, and the names and other codes that stand for them.

const TABLE: &str = include_str!("../models/languages.txt");

fn entries() -> impl Iterator<Item = std::str::Split<'static, char>> {
    TABLE.lines().skip(1).map(|line| line.split(','))
}

/// Each code with its usual name.
pub(crate) fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    entries().filter_map(|mut names| names.next().zip(names.next()))
}

/// Whisper's code for `German`, `ger` or `de-AT`. One that it does not know stays as it is, in lower case.
pub(crate) fn code_of(name: &str) -> String {
    let name = name.trim().to_lowercase();
    let language = name.split(['-', '_']).next();
    let entry = entries().find(|names| names.clone().any(|known| Some(known) == language));
    entry.and_then(|mut names| names.next()).map_or(name.clone(), Into::into)
}

#[test]
fn every_spelling_of_a_language_gives_its_code_and_no_other() {
    assert_eq!(
        ["German", "ger", "deu", "de-AT", " DE_at", "x-y"].map(code_of),
        ["de", "de", "de", "de", "de", "x-y"]
    );
    for names in entries().map(Vec::from_iter) {
        assert!(names.iter().all(|name| code_of(name) == names[0]), "{names:?}");
    }
}
