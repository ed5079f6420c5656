"""What the inspector's page of one session reads and does. None of it is a public interface."""
