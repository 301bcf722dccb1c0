"""The running whole: it loads a bundle, answers, is taught, and watches for changes."""
