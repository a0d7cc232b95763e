import { lookUp } from "./api.js";
import { byId, element, written } from "./dom.js";

// A combobox over the customers or the products. The server does the searching, so there may be any number.
export class Picker {
  #side;
  #input;
  #list;
  #names = [];
  #active = -1;
  #chosen = null;
  #searches = 0;

  constructor(side) {
    this.#side = side;
    this.#input = byId(side);
    this.#list = Object.assign(element("ul.matches"), { id: `${side}-matches`, role: "listbox", ariaLabel: "Matches", tabIndex: -1 });
    Object.assign(this.#input, { role: "combobox", ariaAutoComplete: "list" });
    this.#input.setAttribute("aria-controls", this.#list.id);
    this.#input.after(this.#list);
    this.#input.addEventListener("input", () => {
      this.#chosen = null;
      this.#highlight(-1);
      this.#search(this.#input.value, 120);
    });
    this.#input.addEventListener("click", () => this.#open());
    this.#input.addEventListener("keydown", (event) => this.#press(event));
    this.#input.addEventListener("blur", () => this.close());
    this.#list.addEventListener("mousedown", (event) => event.preventDefault()); // The input keeps the focus.
    this.close();
  }

  // The ID of the name that is shown, or else whatever was typed.
  get value() {
    return this.#chosen?.id ?? this.#input.value;
  }

  show(name) {
    this.#chosen = name;
    this.#input.value = name.title ?? name.id;
  }

  close() {
    this.#searches++;
    this.#offer([]);
  }

  #open() {
    this.#search(this.#chosen ? "" : this.#input.value, 0);
  }

  async #search(text, pause) {
    const search = ++this.#searches;
    await new Promise((resume) => setTimeout(resume, pause));
    if (search !== this.#searches) return;
    const names = await lookUp(`search/${this.#side}`, text).catch(() => []);
    if (search === this.#searches) this.#offer(names);
  }

  #offer(names) {
    this.#names = names;
    this.#list.replaceChildren(
      ...names.map((name, place) => {
        const option = element("li", written(name.title ?? name.id), name.title && element("bdi.note", name.id));
        return Object.assign(option, { id: `${this.#list.id}-${place}`, role: "option", onclick: () => this.#choose(name) });
      }),
    );
    this.#list.hidden = !names.length;
    this.#input.ariaExpanded = String(names.length > 0);
    this.#highlight(-1);
  }

  #highlight(place) {
    this.#active = place;
    const options = [...this.#list.children];
    options.forEach((option, at) => (option.ariaSelected = String(at === place)));
    this.#input.setAttribute("aria-activedescendant", options[place]?.id ?? "");
    options[place]?.scrollIntoView({ block: "nearest" });
  }

  #choose(name) {
    this.show(name);
    this.#input.form.requestSubmit();
    this.close();
  }

  #press(event) {
    const count = this.#names.length;
    if (event.key === "Tab" && this.#active >= 0) this.show(this.#names[this.#active]); // The focus still moves on.
    if (event.key === "ArrowDown" && !count) this.#open();
    else if (event.key === "ArrowDown") this.#highlight((this.#active + 1) % count);
    else if (event.key === "ArrowUp" && count) this.#highlight((Math.max(this.#active, 0) + count - 1) % count);
    else if (event.key === "Enter" && this.#active >= 0) this.#choose(this.#names[this.#active]);
    else if (event.key === "Escape") this.close();
    else return;
    event.preventDefault();
  }
}
