"""The class store: what is kept of each class in place of its photos. It is numpy alone."""
