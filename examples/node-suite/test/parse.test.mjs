import assert from "node:assert/strict";
import test from "node:test";
import { parse } from "../roman.mjs";

test("adds digits", () => assert.equal(parse("MMXXVI"), 2026));
test("subtracts digits", () => assert.equal(parse("MCMXCIV"), 1994));
