// A running tour for each test, and a second way to its stores: the command line, on a copy of
// their files. So the page's numbers are checked against the engine, and not against the tour's server.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test as base, expect } from "@playwright/test";

const BINARY = process.env.SKIPSTONE_BINARY;

class Tour {
  constructor(page) {
    this.page = page;
    this.home = mkdtempSync(join(tmpdir(), "skipstone-browser-"));
    this.temporary = join(this.home, "tmp");
    mkdirSync(this.temporary);
  }

  async start(...args) {
    const options = { cwd: this.home, env: { TMPDIR: this.temporary }, stdio: ["ignore", "pipe", "inherit"] };
    this.server = spawn(BINARY, ["tour", ...args], options);
    this.exit = once(this.server, "exit");
    const [line] = await once(createInterface(this.server.stdout), "line");
    this.address = line.match(/http:\S+/)[0];
  }

  async stop() {
    this.server?.kill();
    await this.exit;
  }

  idle() {
    return expect(this.page.locator("main")).toHaveAttribute("aria-busy", "false");
  }

  /** Goes to a lesson, and gives its scenes. */
  async open(lesson) {
    if (!this.server) await this.start();
    await this.page.goto(`${this.address}#${lesson}`);
    await expect(this.page.locator(`#${lesson}`)).toBeVisible();
    await this.idle();
    return (await this.page.locator(`#${lesson} form`).all()).map((form) => new Scene(this, form));
  }

  run(args, input) {
    return execFileSync(BINARY, args, { cwd: this.home, encoding: "utf8", input });
  }

  json(...args) {
    return JSON.parse(this.run([...args, "--json"]));
  }

  /** Copies of the practice stores, which the tour keeps locked. */
  stores() {
    const copy = mkdtempSync(join(this.home, "copy-"));
    cpSync(this.temporary, copy, { recursive: true });
    return readdirSync(copy).map((name) => join(copy, name));
  }

  /** The lines of `skipstone inspect`. */
  inspect(...path) {
    const lines = this.run(["inspect", join(...path)]).matchAll(/^ *(\d+) +(\d+) {2}(.{11}) (.*)$/gm);
    return [...lines].map(([, offset, bytes, label, note]) => ({ offset: +offset, bytes: +bytes, label: label.trim(), note }));
  }

  records(store) {
    const [log] = readdirSync(store).filter((name) => name.endsWith(".wal"));
    return this.inspect(store, log).filter(({ label }) => label === "record").map(({ note }) => note);
  }
}

class Scene {
  constructor(tour, form) {
    Object.assign(this, { tour, form, caption: form.locator("figcaption"), verdict: form.locator(".verdict") });
  }

  all(selector) {
    return this.form.locator(selector);
  }

  async predict(guess) {
    await expect(this.verdict).toBeHidden();
    await this.form.getByRole("radio", { name: guess, exact: true }).check();
  }

  async press(name, key) {
    if (key !== undefined) await this.form.getByRole("textbox").fill(key);
    await this.form.getByRole("button", { name, exact: true }).click();
    await this.tour.idle();
  }

  async slide(name, value) {
    await this.all(`[name=${name}]`).fill(String(value));
    await this.tour.idle();
  }

  async figure(name, within = "") {
    return parseFloat((await this.all(`${within} [data-figure=${name}]`).textContent()).replaceAll(",", ""));
  }
}

export const bytesOf = (...path) => statSync(join(...path)).size;

export const test = base.extend({
  tour: async ({ page }, use) => {
    const tour = new Tour(page);
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("dialog", (dialog) => problems.push(`a dialog: ${dialog.message()}`));
    page.on("request", (request) => request.url().startsWith(tour.address) || problems.push(request.url()));
    page.on("console", (message) => /Content Security/.test(message.text()) && problems.push(message.text()));
    await use(tour);
    await tour.stop();
    const left = readdirSync(tour.temporary);
    rmSync(tour.home, { recursive: true });
    expect({ problems, left }).toEqual({ problems: [], left: [] });
  },
});
