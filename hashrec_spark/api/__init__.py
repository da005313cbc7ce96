"""What each command does. Stages hand over through the warehouse."""
