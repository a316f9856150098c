"""The operations that users request. The API, the web pages, the command line and the worker all call these."""
