// Lanes matches each case to the inventory by its file, which the JUnit reporter of Node 20 leaves out.
import { writeFileSync } from "node:fs";
import { relative } from "node:path";

const escape = (text) => String(text).replace(/[&<>"\n]/g, (character) => `&#${character.charCodeAt(0)};`);

export default async function* report(events) {
  let cases = "";
  for await (const { type, data } of events) {
    if (type === "test:stdout" || type === "test:stderr") yield data.message;
    if (type !== "test:pass" && type !== "test:fail") continue;
    const { error, duration_ms, type: kind } = data.details;
    if (kind === "suite" && (!error || error.failureType === "subtestsFailed")) continue;
    const file = escape(relative(".", data.file));
    const failure = error && `<failure message="${escape(error.message)}">${escape(error.cause?.stack ?? "")}</failure>`;
    const body = data.skip || data.todo ? "<skipped/>" : (failure ?? "");
    const names = `classname="${file}" name="${escape(data.name)}" file="${file}"`;
    cases += `<testcase ${names} time="${duration_ms / 1000}">${body}</testcase>\n`;
    yield `${error ? "not ok" : "ok"} ${data.name}\n`;
  }
  writeFileSync(process.env.LANES_JUNIT, `<testsuite name="node">\n${cases}</testsuite>\n`);
}
