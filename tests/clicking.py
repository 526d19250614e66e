"""Using the pages over HTTP as a browser without scripts does: by reading their forms, and pressing their buttons."""

import html
import re
from html.parser import HTMLParser


class Visit(HTMLParser):
    """A page that a client has loaded. `words` is its text, and `links` has each link's address by its text."""

    def __init__(self, client, response):
        super().__init__()
        self.client, self.url, self.status, self.html = client, response.url, response.status_code, response.text
        self.words = " ".join(html.unescape(re.sub(r"<[^>]*>", "", self.html)).split())
        self.links, self._buttons, self._form, self._open_tag = {}, [], None, None
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "form":
            self._form = {"address": attributes.get("action"), "fields": {}}
        elif tag == "input" and self._form and attributes.get("type") != "checkbox":
            self._form["fields"][attributes["name"]] = attributes.get("value", "")
        elif tag == "select":
            self._select = attributes["name"]
        elif tag == "option" and "selected" in attributes:
            self._form["fields"][self._select] = attributes["value"]
        elif tag in ("a", "button"):
            self._open_tag = tag, attributes

    def handle_data(self, text):
        tag, attributes = self._open_tag or (None, {})
        if tag == "a":
            self.links[text.strip()] = attributes["href"]
        elif tag == "button":
            self._buttons.append((attributes.get("aria-label", text.strip()), attributes, self._form))
        self._open_tag = None

    def has_button(self, label):
        return any(text.startswith(label) for text, _, _ in self._buttons)

    def press(self, label, by=None, **typed):
        """Send the form of the first button whose label starts so, as this client or `by` another."""
        found = [(button, form) for text, button, form in self._buttons if text.startswith(label)]
        assert found, f"No button {label!r} in: {self.words}"
        (button, form), client = found[0], by or self.client
        of_button = {button["name"]: button["value"]} if "name" in button else {}
        address = button.get("formaction", form["address"])
        return settled(client, client.post(address, data=form["fields"] | of_button | typed))

    def confirm(self, reason="a test", **options):
        return self.press("Confirm", reason=reason, **options)


def settled(client, response):
    """The page, once it has stopped refreshing itself."""
    while 'http-equiv="refresh"' in response.text:
        response = client.get(response.url)
    return Visit(client, response)


def visit(client, path):
    return settled(client, client.get(path))
