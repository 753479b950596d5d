"""Reads a page as its user does, and runs what it offers."""

import html
import os
import re
import subprocess
import sys
from pathlib import Path

SHORT_TIMERS = """{
  const wait = setTimeout;
  window.setTimeout = (then, ms, ...rest) => wait(then, ms === 2000 ? 300 : ms, ...rest);
}"""
"""A page that follows a job waits 2 s between its looks. Only that wait is shortened."""


def report(api, name):
    """Each section's HTML, by its id."""
    response = api.get(f"/v1/jobs/{name}/report")
    assert response.is_success, response.text
    return dict(re.findall(r'<section id="(\w+)">(.*?)</section>', response.text, re.DOTALL))


def words(markup):
    """The text, with a space for each tag and each run of white space."""
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def snippets(markup):
    return [html.unescape(each) for each in re.findall("<pre>(.*?)</pre>", markup, re.DOTALL)]


def pasted(command):
    """Runs a command in a shell that knows of no service, and gives its output."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "no_proxy": "*", "CASEBOOK_DEFAULT_PORT": "0"}
    done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
