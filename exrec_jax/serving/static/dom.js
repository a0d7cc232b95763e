export const byId = (id) => document.getElementById(id);

// `element("p.note", "Some ", child)`. Strings become text nodes, so IDs, titles and reviews are never read as markup.
// A child that is false, null or "" is left out.
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.classList.add(...classes);
  made.append(...children.flat().filter(Boolean));
  return made;
}

// For what users wrote, whose direction must not spill into the words around it.
export const written = (text) => element("bdi", text);

export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

// The address holds the whole question, so Back, reloading and bookmarks work. A fragment never reaches a server.
export const addressOf = (question) => `#${new URLSearchParams(Object.entries(question).filter(([, value]) => value))}`;

export const link = (question, ...children) => Object.assign(element("a", ...children), { href: addressOf(question) });
