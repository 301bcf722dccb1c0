"""From files and folders to pictures, and from pictures to the backbone's pixels."""
