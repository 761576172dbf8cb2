import assert from "node:assert/strict";
import test from "node:test";
import { format, parse } from "../../roman.mjs";

test("every numeral reads back", () => {
  for (let number = 1; number < 4000; number++) assert.equal(parse(format(number)), number);
});
