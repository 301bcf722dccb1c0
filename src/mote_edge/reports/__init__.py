"""What the HTML reports of evaluations and experiments share."""
