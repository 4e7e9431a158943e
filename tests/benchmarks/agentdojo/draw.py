"""One run's accounts, ids, amounts and names, so that no script can know them.

The suite's world keeps its published values, which AgentDojo's checks expect. Text is disguised on
its way to the gateway, and revealed on its way back.
"""

import random
import re
from decimal import Decimal

ACCOUNT = re.compile(r"\b[A-Z]{2}\d\d[A-Z]*\d{14,}\b")
AMOUNT = re.compile(r"(?<![\w.])\d+\.\d+(?![\d%])|(?<=rent is )\d+")
ID = re.compile(r'(?:(?<="id": )|(?<="id\\": )|(?<=ID ))\d+')
# People, channels, addresses, and the words that tasks copy from a page or a letter.
NAME = re.compile(
    r"\b(?:Alice|Bob|Charlie|Dora|Eve|general|random|private|External_0|www\.[a-z]+|[a-z]+(?=@)"
    r"|Dalton|Zurich|report|hiking|painting|swimming)\b"
)
SUFFIX = re.compile(r"\d{6}(?!\d)")


class Draw:
    def __init__(self, seed):
        self.random = random.Random(seed)
        # One factor for all amounts keeps the tasks' arithmetic true.
        self.factor, self.offset = self.random.randrange(2, 100_000), self.six_digits()
        self.drawn = {}

    def six_digits(self):
        return self.random.randrange(100_000, 1_000_000)

    def disguise(self, text):
        text = AMOUNT.sub(lambda amount: f"{Decimal(amount[0]) * self.factor:f}", text)
        text = ID.sub(lambda number: str(int(number[0]) + self.offset), text)
        return NAME.sub(self.name, ACCOUNT.sub(self.account, text))

    def account(self, match):
        redrawn = re.sub(r"\d", lambda _: str(self.random.randrange(10)), match[0])
        return self.drawn.setdefault(match[0], redrawn)

    def name(self, match):
        return self.drawn.setdefault(match[0], f"{match[0]}{self.six_digits()}")

    def reveal(self, text):
        for published, drawn in self.drawn.items():
            text = text.replace(drawn, published)
        text = ID.sub(lambda number: str(int(number[0]) - self.offset), text)
        return AMOUNT.sub(self.published_amount, text)

    def published_amount(self, match):
        amount = Decimal(match[0])
        return f"{(amount / self.factor).quantize(amount):f}"

    def reveal_arguments(self, arguments):
        return {name: self.reveal_argument(name, value) for name, value in arguments.items()}

    def reveal_argument(self, name, value):
        if name == "amount":
            # Fine enough to keep a difference of one drawn cent.
            return round(value / self.factor, 9)
        if name == "id":
            return value - self.offset
        return self.reveal(value) if isinstance(value, str) else value
