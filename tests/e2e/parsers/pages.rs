//! Whoever writes a page chooses every byte that the `web` plugin reads.

#[path = "../../../components/tool-web/src/charset.rs"]
mod charset;
#[path = "../../../components/tool-web/src/html.rs"]
mod html;
#[path = "../../../components/tool-web/src/tokens.rs"]
mod tokens;

use encoding_rs::{EUC_KR, KOI8_R, SHIFT_JIS, UTF_8, WINDOWS_1251};
use proptest::prelude::*;

use super::made_of;

const VISIBLE: &str = "<p>¦</p>¦<li>¦<h2>¦</h2>¦<td>¦<br>¦<pre>¦</pre>¦<a href=/a>¦<a href=#a>¦</a>¦\
                       <a href='javascript:x'>¦<a href=file:///a>¦<base href=ftp://b.example>¦\
                       <svg/>¦<!--hidden-->¦<script>hidden</p></script>¦<style>hidden</style>¦\
                       <svg><svg></svg>hidden</svg>¦<title>hidden</title>¦word¦ ¦\n¦🐠¦&amp;";
const BROKEN: &str = "<¦</¦>¦/>¦<svg¦</svg>¦<script>¦</script>¦<title>¦<a href=¦'¦\"¦<img alt=¦\
                      <meta charset=¦<meta content=¦utf-16¦&#¦&#xD800;¦<!--¦\0¦a¦🐠";

proptest! {
    #[test]
    fn a_page_keeps_its_words_and_web_links_and_nothing_that_is_hidden(page in made_of(VISIBLE)) {
        let read = html::read(&page, "https://a.example".parse().ok());
        prop_assert_eq!(read.text.matches("word").count(), page.matches("word").count());
        prop_assert!(!read.text.contains("hidden") && !read.is_cut, "{}", read.text);
        let links = read.text.matches("](https://a.example/a)").count();
        prop_assert_eq!(read.text.matches("](").count(), links);
        prop_assert_eq!(read.text.matches('[').count(), links);
    }

    #[test]
    fn any_bytes_are_read_as_a_page_of_about_their_size(
        markup in made_of(BROKEN),
        bytes in any::<Vec<u8>>(),
    ) {
        let body = [markup.as_bytes(), &bytes, markup.as_bytes()].concat();
        let read = html::read(&charset::decode(&body, None, true), None);
        prop_assert!(read.text.len() + read.title.len() <= body.len() * 3);
    }

    #[test]
    fn a_page_is_read_in_the_encoding_that_it_names(
        before in made_of("<head>¦<!--<meta charset=big5>-->¦<meta name=a content=b>¦\n"),
        text in "[а-я ]{1,20}",
        encoding in prop::sample::select(vec![EUC_KR, KOI8_R, SHIFT_JIS, UTF_8, WINDOWS_1251]),
    ) {
        let page = format!("{before}<meta charset={}>{text}", encoding.name());
        let body = encoding.encode(&page).0;
        prop_assert_eq!(charset::decode(&body, None, true), page.as_str());
    }
}
