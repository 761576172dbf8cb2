const DIGITS = { M: 1000, CM: 900, D: 500, CD: 400, C: 100, XC: 90, L: 50, XL: 40, X: 10, IX: 9, V: 5, IV: 4, I: 1 };

export function format(number) {
  if (!Number.isInteger(number) || number < 1 || number > 3999) throw new RangeError(`${number} has no numeral`);
  let numeral = "";
  for (const [digit, value] of Object.entries(DIGITS)) {
    numeral += digit.repeat(Math.floor(number / value));
    number %= value;
  }
  return numeral;
}

export function parse(numeral) {
  return numeral.match(/CM|CD|XC|XL|IX|IV|./g).reduce((sum, digit) => sum + DIGITS[digit], 0);
}
