"""`inerd report`: runs compared in tables, charts, a page and a W&B dashboard."""
