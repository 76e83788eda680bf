version: 1
tools:
  refund: {when: args.cents <= 5000}
