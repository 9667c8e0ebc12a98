"""A command-line agent at its smallest: `python ask.py MODEL QUESTION` prints the model's answer.

It knows nothing of adgtk-nb. Its client finds the server and the key in the usual variables.
"""

import sys

from openai import OpenAI

if __name__ == "__main__":
    model, question = sys.argv[1:]
    reply = OpenAI().chat.completions.create(
        model=model, messages=[{"role": "user", "content": question}], max_tokens=32
    )
    print(reply.choices[0].message.content)
