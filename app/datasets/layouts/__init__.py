"""Where other tools' exports keep their inputs and answers."""
