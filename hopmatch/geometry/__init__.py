"""What the tasks that match things in space share: transforms, hypotheses, and the odds of a chance match."""
