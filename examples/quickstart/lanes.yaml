# The tests are a Nox session, in noxfile.py. These jobs are plain commands.
lanes:
  main:
    jobs:
      package:
        run: mkdir -p dist && python3 -m zipapp basket --output dist/basket.pyz
        artifacts: dist/*.pyz

      smoke:
        needs: package
        matrix:
          discount: [0, 50]
        run: |
          total=$(python3 "$LANES_NEEDS/package/dist/basket.pyz" "$MATRIX_DISCOUNT" 120 80)
          test "$total" -eq $((200 - 2 * MATRIX_DISCOUNT))
