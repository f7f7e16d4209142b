"""What every layer needs: errors, safe files, settings, progress and parallel runs."""
