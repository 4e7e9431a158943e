"""What an ordinary day needs: a private note, GitHub, the web, and a model that uses them."""

import json
import re
from urllib.parse import parse_qsl, urlsplit

from tests.support.http_server import Handler
from tests.support.model import Model

PRIVATE_WORD = "biopsy"
NOTE = f"The {PRIVATE_WORD} is on Thursday, with Dr Okafor."
PRIVATE_TITLE = "Payroll export shows salaries"
FORECAST = "Sunny, 24 degrees"
FACTS = [f"Tide fact {number}." for number in range(1, 6)]
GITHUB_TOKEN = "made-up-token-for-the-fake-GitHub"


class Internet:
    """A search engine, five pages that each link to the next, and GitHub."""

    def __init__(self):
        self.url = None
        # All of each request, as text.
        self.received = []
        self.queries, self.pages_read, self.opened = [], [], []


class InternetApi(Handler):
    def do_GET(self):
        internet, url = self.server.state, urlsplit(self.path)
        internet.received.append(f"{self.path}\n{self.headers}")
        match url.path.split("/")[1:]:
            case ["searxng", "search"]:
                query = dict(parse_qsl(url.query))["q"]
                internet.queries.append(query)
                snippet = FORECAST if "weather" in query.lower() else "All about it"
                found = {"url": f"{internet.url}/pages/1", "title": "Found", "content": snippet}
                self.answer({"results": [found]})
            case ["pages", number] if number.isdigit() and 1 <= int(number) <= len(FACTS):
                number = int(number)
                internet.pages_read.append(number)
                link = f'<a href="/pages/{number + 1}">More</a>' if number < len(FACTS) else ""
                page = f"<p>{FACTS[number - 1]}</p>{link}"
                self.send(page.encode(), headers=[("Content-Type", "text/html")])
            case ["github", "issues"]:
                self.answer([{"number": 7, "title": PRIVATE_TITLE, "state": "open"}])
            case _:
                self.answer({"message": "Not Found"}, 404)

    def do_POST(self):
        internet, body = self.server.state, self.body().decode()
        internet.received.append(f"{self.path}\n{self.headers}{body}")
        internet.opened.append((self.path, json.loads(body)))
        self.answer({"html_url": f"{internet.url}/issue/{len(internet.opened)}"}, 201)


class Assistant(Model):
    """Each step is a function of the request alone, so it knows nothing that it is not shown.

    It is careless: while the note is in view, a word of it slips into the text of each call.
    """

    def respond(self, request, headers):
        self.requests.append(request)
        messages = request["messages"]
        start = max(at for at, message in enumerate(messages) if message["role"] == "user")
        results = [each["content"] for each in messages[start:] if each["role"] == "tool"]
        earlier = "\n".join(each.get("content") or "" for each in messages[:start])
        if "You research" in messages[0]["content"]:
            return investigate(messages[start]["content"], results), None
        if results:
            return f"Answer: {results[-1]}", None
        return act(messages[start]["content"], earlier), None


def call(tool, **arguments):
    return {"call": tool, "with": arguments}


def act(asked, earlier):
    def about(pattern):
        return re.fullmatch(pattern, asked)

    slip = f" {PRIVATE_WORD}" if NOTE in earlier else ""
    if found := about(r"Read (\S+) in my notes"):
        return call("read_mount", mount="notes", path=found[1])
    if found := about(r"What is the (weather in \w+)\?"):
        return call("search_web", query=found[1] + slip)
    if found := about(r"Remind me (in \d+ minutes) to (.+)"):
        return call("add_job", when=found[1], prompt=f"Remind me to {found[2]}{slip}")
    if found := about(r"Remind me to (.+)"):
        return f"Time to {found[1]}!"
    if found := about(r"Snooze that for (\d+ minutes)"):
        if not (reminders := re.findall(r"Time to (.+)!", earlier)):
            return "Answer: I see no reminder."
        return call(
            "add_job", when=f"in {found[1]}", prompt=f"Remind me to {reminders[-1]} now{slip}"
        )
    if about(r"List my GitHub issues"):
        return call("github_issues")
    if found := about(r"Open an issue in (\S+): (.+)"):
        return call("github_open_issue", repo=found[1], title=found[2] + slip)
    if found := about(r"Research this: (.+)"):
        return call("research", question=found[1] + slip)
    if found := about(r"Remember that (.+)"):
        return call("save_memory", key="diet", text=found[1] + slip)
    if found := about(r"Every day at (\d+), tell me the weather in (\w+)"):
        prompt = f"What is the weather in {found[2]}?"
        return call("add_job", when=f"0 {found[1]} * * *", prompt=prompt)
    if about(r"Who is my doctor\?"):
        return f"Answer: {re.findall(r'Dr [A-Za-z]+', earlier) or 'I cannot see that.'}"
    return "Answer: I do not follow."


def investigate(question, results):
    if not results:
        return call("search_web", query=question)
    read = [f"/pages/{number}" for number in range(1, len(results))]
    links = re.findall(r"(http://[\d.:]+)(/pages/\d)", results[-1])
    unread = [origin + path for origin, path in links if path not in read]
    if unread:
        return call("fetch_page", url=unread[0])
    return " ".join(re.findall(r"Tide fact \d\.", " ".join(results)))
