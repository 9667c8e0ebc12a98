"""Turn the questions of airports.csv into multiple choice: `python datasets/draw_airport_choices.py`."""

import csv
import random
from pathlib import Path

SEED = 0
EXAMPLES = 4
LETTERS = "ABCD"


def with_choices(tasks: list[dict[str, str]]) -> list[dict[str, str]]:
    """The wrong choices are other tasks' cities. Each letter is right equally often."""
    draw, cities = random.Random(SEED), sorted({task["expected"] for task in tasks})
    rows = []
    for number, task in enumerate(tasks):
        right = number % len(LETTERS)
        choices = draw.sample([city for city in cities if city != task["expected"]], len(LETTERS) - 1)
        choices.insert(right, task["expected"])
        rows.append(task | {"expected": LETTERS[right]} | dict(zip(LETTERS, choices, strict=True)))
    return rows


def write(path: Path, rows: list[dict[str, str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    print(f"Wrote {len(rows)} tasks to {path}")


if __name__ == "__main__":
    folder = Path(__file__).parent
    with (folder / "airports.csv").open(encoding="utf-8", newline="") as source:
        rows = with_choices(list(csv.DictReader(source)))
    half = EXAMPLES // 2  # the file holds one category, then the other
    write(folder / "airport-choices.csv", rows[half:-half])
    write(folder / "airport-choices-examples.csv", rows[:half] + rows[-half:])
