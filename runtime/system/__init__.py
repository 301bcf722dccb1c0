"""What every part needs: errors, progress, wording, and facts about this machine."""
