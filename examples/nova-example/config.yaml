options:
  archive:
    type: string
    default: ""
    description: The URL of the Ubuntu Cloud Archive, or of your mirror of it. The machine must trust its key.
  batch-size:
    type: string
    default: 10%
    description: The most units that restart at once, as a count or a percentage.
