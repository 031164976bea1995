"""Commands built on the runner: golden files, audit, bisection and drafting of known findings."""
