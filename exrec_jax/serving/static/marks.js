// The small pieces that every view shares: a quote, a rating, a date and a product's name.
import { element, link, written } from "./dom.js";

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });

export const productLink = ({ item, title }) => link({ view: "product", item }, written(title ?? item));

export const quoted = (text) => Object.assign(element("q", text), { dir: "auto" });

export const noteList = (notes) => notes.length > 0 && element("ul.notes", notes.map((note) => element("li", note)));

// Five stars stand for the top of the scale, whatever that is.
export function stars(rating, run) {
  const top = run.rating_range[1];
  const label = `Rated ${number(rating)} of ${number(top)}`;
  const made = Object.assign(element("span.stars", "★★★★★"), { role: "img", ariaLabel: label, title: label });
  made.style.setProperty("--filled", `${(100 * rating) / top}%`);
  return made;
}

function day(date) {
  const text = new Date(date).toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" });
  return text !== "Invalid Date" && element("span", text);
}

// A review's rating and date, as far as it has them.
export function source({ rating, date }, run) {
  const top = run.rating_range[1];
  const rated = rating !== null && [stars(rating, run), top !== 5 && element("span", `${number(rating)} of ${number(top)}`)];
  return element("span.source", rated, date !== null && day(date));
}
