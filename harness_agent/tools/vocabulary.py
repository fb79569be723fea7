"""From a case's phrase to the detectors' words, which are the 80 classes of COCO."""

import re

_CLASSES = """
person: man, woman, child, boy, girl, people, pedestrian, worker, chef, player
bicycle: bike
car: taxi, sedan, automobile
motorcycle: motorbike, scooter
airplane: aeroplane, plane, aircraft
bus
train: tram, locomotive
truck: lorry, van
boat: ship, canoe, kayak, sailboat
traffic light: traffic signal
fire hydrant: hydrant
stop sign
parking meter
bench
bird: duck, pigeon, seagull, parrot
cat: kitten
dog: puppy
horse: pony
sheep: lamb
cow
elephant
bear
zebra
giraffe
backpack: rucksack, bag
umbrella: parasol
handbag: purse, bag
tie: necktie
suitcase: luggage, briefcase
frisbee
skis
snowboard
sports ball: ball, football, basketball, baseball, volleyball
kite
baseball bat
baseball glove
skateboard
surfboard
tennis racket: racket, racquet
bottle: flask, jar
wine glass: glass, goblet, wineglass
cup: mug, teacup, glass, tumbler
fork
knife: knives
spoon: ladle, teaspoon
bowl
banana
apple
sandwich: burger
orange
broccoli
carrot
hot dog
pizza
donut: doughnut
cake: cupcake
chair: armchair, stool
couch: sofa, settee
potted plant: plant, houseplant, flowerpot
bed
dining table: table, desk
toilet
tv: television, monitor
laptop
mouse
remote: remote control
keyboard
cell phone: phone, smartphone
microwave
oven: stove, cooker
toaster
sink: washbasin
refrigerator: fridge
book: notebook
clock
vase
scissors
teddy bear: teddy
hair drier: hair dryer, hairdryer
toothbrush
"""
_WORDS = {
    label: [label, *filter(None, synonyms.split(", "))]
    for label, _, synonyms in (line.partition(": ") for line in _CLASSES.strip().splitlines())
}
_AFTER_THE_NOUN = re.compile(
    r"[,(;]|\s(?:with|without|of|on|in|at|by|near|beside|next|behind|under|above|below|from|that|which|to)\s"
)


def labels_for(phrase: str) -> list[str]:
    """The classes that a phrase may name, by its head noun: a `glass bowl` is a bowl, and a `bus shelter` no bus."""
    head = " " + " ".join(re.findall(r"[a-z]+", _AFTER_THE_NOUN.split(phrase.lower().replace("_", " "))[0]))
    matches = [
        (len(word), label)
        for label, words in _WORDS.items()
        for word in words
        if head.endswith((f" {word}", f" {word}s", f" {word}es"))
    ]
    # The longest match keeps a hot dog from being a dog.
    return [label for length, label in matches if length == max(matches)[0]]
