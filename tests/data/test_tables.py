"""CSV files as people and spreadsheets save them."""

import csv

import pytest

from dpmbias import InputError

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"


@pytest.mark.parametrize(
    "text",
    [
        "filename;class;xmin;ymin;xmax;ymax\na.jpg;car;10,0;20,0;50,0;60,0\n",
        "filename\tclass\txmin\tymin\txmax\tymax\ra.jpg\tcar\t10\t20\t50\t60\r",
        "sep=;\nfilename;class;xmin;ymin;xmax;ymax\na.jpg;car;10;20;50;60",
        "Cars, 2024,,\n\n" + HEADER + ",,,,,\n\na.jpg,car,10,20,50,60\n\n" + HEADER,
        ' File Name , CLASS ,X Min,Y_MIN,x-max,YMax (px)\n a.jpg , "car" , 10 ,20,50,60,,',
        ",ymax,xmax,ymin,xmin,label,image_path\n0,60,50,20,10,car,D:\\photos\\a.jpg",
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,80,car,10,20,50,60",
        "image,label,x,y,width,height\na.jpg,car,10,20,40,40",
        "image,label,x1,y1,x2,y2\na.jpg,car,10,20,50,60",
        "image,label,cx,cy,w,h\na.jpg,car,0.3,0.5,0.4,0.5",
        "image,label,x,y,w,h\na.jpg,car,0.1,0.25,0.4,0.5",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ncar,10,20,40,40,a.jpg",
        'ImageID,LabelName,XMin,XMax,YMin,YMax\na,car,"0,1","0,5","0,25","0,75"',
        "a.jpg,10,20,50,60,car\n",
    ],
)
def test_one_car_however_it_is_saved(load, files, text):
    dataset = load({"boxes.csv": text}, "a.jpg", strict=True)
    assert (dataset.format, dataset.classes) == ("csv", {"car": 1})
    assert dataset[0].boxes[0] == pytest.approx(files.BOX)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,a,b,c,d\na.jpg,1,2,3,4", "no header that names the image and the box"),
        ('image,bbox\na.jpg,"[10, 20, 50, 60]"', "two ways"),
        ("image,x,y,w,h\na.jpg,0.3,0.5,0.4,0.4", "two ways"),
        (HEADER + 'a.jpg,car,10,20,"1,050",60', "line 2: 1,050 may be a decimal"),
        (HEADER + "a.jpg,car,10,5,20,5,50,5,60,5", "line 2: the row has 10 fields"),
        ("image,xmin,xmin,ymin,xmax,ymax\na.jpg,1,2,3,4,5", "two columns named 'xmin'"),
    ],
)
def test_what_could_be_misread_is_refused(load, text, cause):
    with pytest.raises(InputError, match=cause):
        load({"boxes.csv": text}, "a.jpg")


@pytest.mark.parametrize("row", ["10.5;20;1,050;1,060.5", "10,5;20;1.050;1.060,5"])
def test_thousands_separators_that_the_other_numbers_explain(load, files, row):
    text = f"image;xmin;ymin;xmax;ymax\na.jpg;{row}"
    (sample,) = load({"boxes.csv": text, "a.jpg": files.image((1100, 1100))})
    assert sample.boxes.tolist() == [[10.5, 20, 1050, 1060.5]]


@pytest.mark.parametrize(
    "note",
    ["1 " * 70_000, "one\ntwo, three, four, five, six, seven, eight, nine", "[\n1,\n2\n]"],
    ids=["long", "prose", "list"],
)
def test_cells_may_be_long_or_hold_line_breaks(load, files, note):
    text = f'{HEADER[:-1]},note\na.jpg,"red\ncar",10,20,50,60,"{note}"\n'
    limit = csv.field_size_limit()
    (sample,) = load({"boxes.csv": text}, "a.jpg", strict=True)
    assert sample.objects("red car")[0].tolist() == [list(files.BOX)]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    "rows",
    [
        'a,"car,1,2,3,4,\nb,car",5,6,7,8,',
        'a,car,1,2,3,4,"x\nb,car,5,6,7,8,y"',
        'a.jpg,car,1,2,3,4,"x\nb.jpg,,,,,,',
    ],
)
def test_a_quotation_mark_that_hides_rows_is_refused(load, rows):
    with pytest.raises(InputError, match="line 2: a quotation mark is not closed"):
        load({"boxes.csv": f"{HEADER[:-1]},note\n{rows}"}, "a.jpg", "b.jpg")


def test_open_images_masks_repeat_its_boxes_and_its_names_may_be_in_any_file(load, files, note):
    contents = {
        "labels/masks.csv": "MaskPath,ImageID,LabelName,BoxXMin,BoxXMax,BoxYMin,BoxYMax\n"
        "m.png,a,/m/01,0.101,0.5,0.25,0.75",
        "metadata/kinds.csv": "/m/01,Car\n",
    }
    assert load(contents, "a.jpg").classes == {"Car": 1}
    boxes = "ImageID,LabelName,XMin,XMax,YMin,YMax\na,/m/01,0.1,0.5,0.25,0.75"
    dataset = load({"labels/detections.csv": boxes})
    assert dataset[0].boxes.tolist() == [list(files.BOX)]
    assert note(dataset, "masks").count == note(dataset, "no table of verified").count == 1
    assert len(dataset.warnings) == 2


def test_a_list_of_four_whose_values_rule_out_corners(load):
    (sample,) = load({"b.csv": 'image_id,bbox\na,"[50.0, 20.0, 10.0, 40.0]"'}, "a.jpg")
    assert (sample.boxes.tolist(), sample.labels) == ([[50, 20, 60, 60]], (None,))


def test_blank_cells_and_labels_in_another_case(load, note):
    rows = "a.jpg,Car,1,2,3,4\na.jpg,car ,1,2,3,5\na.jpg,,1,2,3,4\nb.jpg,,,,,\n"
    dataset = load({"boxes.csv": HEADER + rows}, "a.jpg", "b.jpg")
    assert dataset[0].objects("CAR")[1].tolist() == [False, False, True]
    assert (dataset[0].has("dog"), dataset[1].has("car")) == (None, False)
    assert note(dataset, "several ways").examples == ["Car = car"]


def test_open_images_ids_groups_and_images_without_rows(load):
    contents = {
        "boxes.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,/m/0k4j,0,1,0,0.5,1",
        "class-descriptions-boxable.csv": "/m/0k4j,Car\n",
    }
    (sample,) = load(contents, "a.jpg", "b.jpg")
    assert (sample.labels, sample.regions("car").tolist()) == (("Car",), [[0, 0, 100, 40]])


def test_a_class_column_under_an_unknown_name_is_pointed_out(load, note):
    dataset = load({"b.csv": "image,species,xmin,ymin,xmax,ymax\na.jpg,fox,1,2,3,4"}, "a.jpg")
    assert note(dataset, "no class column").examples == ["b.csv: species"]


def test_images_of_a_table_that_cannot_be_read_are_no_background(load, files, note):
    contents = {"train.csv": files.csv("a.jpg"), "test.csv": "bild,links,oben\nb.jpg,1,2"}
    dataset = load(contents, "a.jpg", "b.jpg", "c.jpg")
    assert [sample.name for sample in dataset] == ["a.jpg", "c.jpg"]
    assert note(dataset, "no known annotation format").examples == ["test.csv"]


@pytest.mark.parametrize("label", ["car\u200b", "\ufeffcar", "car\0", "ｃａｒ", "Car.", "\xa0car"])
def test_what_typing_and_pasting_leave_in_a_cell(load, label):
    (sample,) = load({"b.csv": f"{HEADER}a.jpg,{label},１０．５,20,50,60"}, "a.jpg")
    assert sample.objects("car")[0].tolist() == [[10.5, 20, 50, 60]]


@pytest.mark.parametrize(
    "text",
    [
        "image,label,xmin (%),ymin (%),xmax (%),ymax (%)\na.jpg,car,10,25,50,75",
        "image,label,cx (percent),cy (percent),w (percent),h (percent)\na.jpg,car,30,50,40,50",
        "image,x,y,width,height,rotation,rectanglelabels,original_width,original_height\n"
        "a.jpg,10.0,25.0,40.0,50.0,0.0,['car'],500,400",
    ],
)
def test_boxes_in_percent(load, files, text):
    dataset = load({"boxes.csv": text, "a.jpg": files.image((500, 400))}, strict=True)
    assert dataset.classes == {"car": 1}
    assert dataset[0].boxes[0] == pytest.approx([50, 100, 250, 300])


def test_label_studio_columns_that_were_turned_into_pixels(load, files, note):
    text = "image,x,y,width,height,rotation,original_width,original_height\n"
    text += "a.jpg,50,100,200,200,30,500,400"
    dataset = load({"boxes.csv": text, "a.jpg": files.image((500, 400))})
    assert dataset[0].boxes.tolist() == [[50, 100, 250, 300]]
    assert note(dataset, "rotation").examples == ["boxes.csv, line 2"]


@pytest.mark.parametrize(
    ("size", "right", "warned"),
    [((500, 400), 90, True), ((500, 400), 190, False), ((100, 80), 90, False)],
)
def test_pixels_that_may_be_percent_get_a_warning(load, files, size, right, warned):
    text = HEADER + f"a.jpg,car,10,20,50,60\na.jpg,car,30,20,70,60\na.jpg,car,60,5,{right},40"
    dataset = load({"boxes.csv": text, "a.jpg": files.image(size)})
    assert dataset[0].boxes[0].tolist() == [10, 20, 50, 60]
    assert any("percent" in warning for warning in dataset.warnings) == warned
