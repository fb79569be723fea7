"""The vision-language judge: its client, its controls, and the planning and answering that it does."""
