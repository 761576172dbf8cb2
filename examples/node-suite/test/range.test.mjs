import assert from "node:assert/strict";
import test from "node:test";
import { format } from "../roman.mjs";

test("refuses zero", () => assert.throws(() => format(0), RangeError));
test("refuses a fraction", () => assert.throws(() => format(1.5), RangeError));
