import assert from "node:assert/strict";
import test from "node:test";
import { format } from "../roman.mjs";

test("adds digits", () => assert.equal(format(2026), "MMXXVI"));
test("subtracts digits", () => assert.equal(format(1994), "MCMXCIV"));
