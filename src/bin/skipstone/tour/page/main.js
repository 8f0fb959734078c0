// The page's frame: which lesson shows, and running a scene's actions one at a time.

import { box, find, html } from "./dom.js";
import { scenes } from "./lessons.js";

const sections = [...document.querySelectorAll("section")];
const main = find(document, "main");
let queue = Promise.resolve();
let waiting = 0;
/** Scenes with a "change" in the queue. One is enough, as it reads the controls when its turn comes. */
const changing = new Set();

/** @param {HTMLFormElement} form @param {string} action */
async function play(form, action) {
  if (action === "change") changing.delete(form);
  const { picture, caption, answers, right, store } = await scenes[form.dataset.scene ?? ""](action, form);
  const frame = find(form, ".picture");
  const focused = frame.querySelector(":focus")?.getAttribute("value");
  const own = store?.own && box("p.own", "Your store, read-only: ", box("bdi", store.own));
  frame.replaceChildren(box("div", own, picture));
  [...frame.querySelectorAll("button")].find((button) => button.value === focused)?.focus();
  find(form, "figcaption").replaceChildren(box("span", caption));
  for (const part of form.parentElement?.querySelectorAll(".writes") ?? []) part.toggleAttribute("hidden", Boolean(own));
  if (action === "reset") askAgain(form);
  else if (answers) reveal(form, right);
}

/** @param {HTMLFormElement} form */
const guessesOf = (form) => [...form.querySelectorAll("input")].filter((input) => input.name === "guess");

/** @param {HTMLFormElement} form @param {number} [at] The right guess, if index.html can't know it. */
function reveal(form, at) {
  const guess = guessesOf(form).find((input) => input.checked);
  const right = at === undefined ? find(form, "[data-right]") : guessesOf(form)[at];
  const answer = `${right.parentElement?.textContent.trim()}.`;
  find(form, ".verdict").textContent =
    guess === right ? `✓ As you predicted: ${answer}` : `${guess ? "✕ Not quite. " : ""}The answer: ${answer}`;
  find(form, ".see").hidden = false;
}

/** @param {HTMLFormElement} form */
function askAgain(form) {
  for (const guess of guessesOf(form)) guess.checked = false;
  form.querySelector(".see")?.toggleAttribute("hidden", true);
}

/** @param {HTMLFormElement} form @param {string} action */
function enqueue(form, action) {
  waiting += 1;
  main.ariaBusy = "true";
  queue = queue.then(async () => {
    const problem = await play(form, action).then(() => "", (error) => `Sorry: ${error.message}.`);
    find(form, ".error").textContent = problem;
    main.ariaBusy = String(--waiting > 0);
  });
}

function showLesson() {
  const at = Math.max(sections.findIndex((section) => `#${section.id}` === location.hash), 0);
  sections.forEach((section, other) => (section.hidden = other !== at));
  document.querySelectorAll("nav a").forEach((link, other) => (link.ariaCurrent = other === at ? "page" : null));
  document.title = `${find(sections[at], "h1").textContent} · Skipstone tour`;
  for (const [id, section] of Object.entries({ previous: sections[at - 1], next: sections[at + 1] })) {
    const link = find(document, `#${id}`);
    link.hidden = !section;
    link.setAttribute("href", `#${section?.id}`);
    link.textContent = section ? find(section, "h1").textContent : "";
  }
  for (const form of sections[at].querySelectorAll("form")) {
    if (!find(form, ".picture").hasChildNodes()) enqueue(form, "start");
  }
  scrollTo(0, 0);
  return sections[at];
}

find(document, "nav").append(...sections.map(({ id, dataset }, at) =>
  html("a", { href: `#${id}` }, box("b", at + 1 < sections.length ? at + 1 : "∞"), box("span", dataset.name))));

for (const form of document.forms) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    enqueue(form, event.submitter?.getAttribute("value") ?? "start");
  });
  for (const control of form.querySelectorAll("[type=range], select")) {
    control.addEventListener("input", () => {
      if (!changing.has(form)) enqueue(form, "change");
      changing.add(form);
    });
  }
}

find(document, "#theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});

addEventListener("hashchange", () => find(showLesson(), "h1").focus({ preventScroll: true }));
showLesson();
